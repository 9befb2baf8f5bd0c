package status

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"
)

// What a role of release 1 says of itself, which every later grl status must read.
const (
	reportV1 = `{"place":"us/a","not_ready":"warming up","troubles":["slow"],"shards":"18446744073709551615",` +
		`"zones":[{"zone":"us/a","clients":3,"ratios_age_seconds":0.25}],"reads":"history","metrics":{"grl_aggregator_clients":3}}`
	statsV1 = `{"type":"io.nats.micro.v1.stats_response","name":"grl-aggregator","id":"run-1","started":"2030-01-01T00:00:00Z",` +
		`"metadata":{"host":"h1","version":"v1.0.0"},"endpoints":[{"name":"status","data":` + reportV1 + `}]}`
)

func TestVersion1(t *testing.T) {
	want := Role{Name: "aggregator", ID: "run-1", Host: "h1", Version: "v1.0.0", Started: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Report: Report{
		Place: "us/a", NotReady: "warming up", Troubles: []string{"slow"}, Shards: allShards,
		Zones: []ZoneReport{{Zone: "us/a", Clients: 3, RatiosAge: new(Seconds(0.25))}}, Reads: "history", Metrics: map[string]float64{"grl_aggregator_clients": 3},
	}}
	if got, ok := decodeRole("aggregator", []byte(statsV1)); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v", got)
	}
	if got, err := json.Marshal(want.Report); err != nil || string(got) != reportV1 {
		t.Errorf("wrote %s, %v", got, err)
	}
}
