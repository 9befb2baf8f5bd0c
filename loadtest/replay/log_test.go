package replay_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/grl/grl/loadtest/replay"
)

func tempFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "traffic")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func logLine(second int, address, request string) string {
	return fmt.Sprintf(`10.0.0.1 - - [%s] "%s HTTP/1.1" 200 5 "-" "app" "%s"`+"\n", at(second).Format("02/Jan/2006:15:04:05 -0700"), request, address)
}

func TestQuotasOnALogAreExact(t *testing.T) {
	// In the first minute one address logs in five times, with a late line, and another twice.
	log := logLine(1, "192.0.2.1", "POST /login") + logLine(1, "192.0.2.1", "POST /login?key=a") + logLine(2, "192.0.2.2", "POST /login?key=a") +
		logLine(2, "192.0.2.1", "GET /orders/1") + logLine(30, "192.0.2.1", "POST //login") + logLine(31, "192.0.2.2", "POST /login?key=b") +
		logLine(60, "192.0.2.1", "POST /login") + logLine(59, "192.0.2.1", "POST /login") + "no request\n" +
		logLine(61, "2001:db8::1", "GET /orders/2") + logLine(61, "2001:db8::2", "GET /orders/3") + logLine(0, "192.0.2.1", "POST /login")
	source := replay.Trace{Path: tempFile(t, log), Service: "maps", Layout: &replay.Layout{Routes: []string{"/orders/{id}"}, TrustedProxies: []string{"10.0.0.0/8"}}}
	for rule, want := range map[string][2]uint64{
		"quota: 2/min, per: address, match: {method: POST}":           {8, 3},
		"quota: 1/min, per: address, procedures: ['/orders/{id}']":    {3, 1},
		"quota: 1/min, per: query.key":                                {3, 1},
		"quota: 4/h, per: [method, header.user-agent]":                {11, 4},
		"quota: 0/h, except: [{match: {address: 192.0.2.0/24}}]":      {2, 2},
		"quota: 1/h, per: path, match: {header.referer: 'https://*'}": {0, 0},
	} {
		r := run(t, source, parse(t, "{name: q, "+rule+"}"))
		if len(r.Rules) != 1 || [2]uint64{r.Rules[0].Offered, r.Rules[0].DroppedByRule} != want || r.Dropped != want[1] {
			t.Errorf("%s: got %+v, want %v", rule, r.Rules, want)
		}
		if r.Offered != 11 || r.Seconds != 62 || r.MissingSeconds != 0 || r.Skipped != 1 || r.SkippedRecords[0].Line != 9 {
			t.Errorf("%s: report %+v", rule, r)
		}
	}

	source.Layout = nil
	r := run(t, source, parse(t, "{name: q, quota: 1/h, per: address}", "{name: key, quota: 0/h, per: header.x-api-key}"))
	if r.Admitted != 1 || !strings.Contains(strings.Join(r.Notes, "\n"), `"key" was not tried`) {
		t.Errorf("with no trusted proxy, %d were admitted; notes %q", r.Admitted, r.Notes)
	}
}

func TestQuotasJudgeALogInItsOrder(t *testing.T) {
	log := strings.Repeat(logLine(0, "-", "GET /a")+logLine(0, "-", "GET /b"), 5)
	r := run(t, replay.Trace{Path: tempFile(t, log), Service: "maps"}, parse(t, "{name: q, quota: 4/min}"))
	if a, b := row(t, r.Procedures, "/a"), row(t, r.Procedures, "/b"); a.Admitted != 2 || b.Admitted != 2 {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestALimitAndAScaleOnALog(t *testing.T) {
	var log strings.Builder
	for i := range 1000 {
		log.WriteString(logLine(i/50, "-", fmt.Sprint("GET /orders/", i)))
	}
	source := replay.Trace{Path: tempFile(t, log.String()), Service: "maps"}
	near(t, "admitted", run(t, source, parse(t, "{name: r, limit: 20}")).Admitted, 400, 0.1)
	if source.Scale = 0.1; run(t, source, nil).Offered != 100 {
		t.Error("a tenth of 1,000 requests is not 100")
	}
}
