package status

import (
	"encoding/json"
	"net/url"
	"testing"
)

// printable fails unless grl status --json and the console could show what was found.
func printable(t *testing.T, e *observations) {
	if _, err := json.Marshal(e.diagnose()); err != nil {
		t.Error(err)
	}
}

func FuzzRoleStats(f *testing.F) {
	f.Add([]byte(statsV1))
	f.Add([]byte(`{"name": "grl-aggregator", "endpoints": [null, {"name": "status", "data": {"zones": [{"zone": "us/a", "ratios_age_seconds": 1e308}]}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if role, ok := decodeRole(aggregator, data); ok {
			e := healthy()
			e.roles = append(e.roles, role)
			printable(t, e)
		}
	})
}

func FuzzMonitoringPages(f *testing.F) {
	f.Add([]byte(`{"server_name": "n1", "slow_consumers": 9, "jetstream": {"config": {"max_storage": 0}, "stats": {"storage": 95}}}`),
		[]byte(`{"now": "2030-01-01T00:00:00Z", "connections": [{"name": "a", "pending_bytes": 9000000, "reason": "Slow Consumer", "stop": "2030-01-01T00:00:00Z"}]}`))
	f.Fuzz(func(t *testing.T, varz, connz []byte) {
		e := healthy()
		s := &e.servers[0]
		if json.Unmarshal(varz, &s.after) == nil && json.Unmarshal(connz, &s.open) == nil {
			s.closed = s.open
			printable(t, e)
		}
	})
}

// Nothing is asked here: the addresses are only read.
func FuzzParseMonitors(f *testing.F) {
	for _, seed := range []string{"127.0.0.1:8222", " https://ana:secret@localhost/varz?x ", "ftp://localhost", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		monitors, _ := parseMonitors([]string{address})
		for _, m := range monitors {
			if shown, err := url.Parse(m.String()); err != nil || shown.User != nil || shown.Host != m.Host {
				t.Errorf("%q is shown as %q, %v", address, m, err)
			}
		}
	})
}
