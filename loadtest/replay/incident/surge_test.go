package incident

import (
	"testing"

	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/schema"
)

func TestABatchSurgeSparesOtherCallers(t *testing.T) {
	rules, err := schema.LoadRules("rules")
	if err != nil {
		t.Fatal(err)
	}
	report, err := replay.Run(t.Context(), replay.Trace{Path: "testdata/surge.jsonl"}, rules)
	if err != nil {
		t.Fatal(err)
	}
	for _, caller := range report.Callers {
		if caller.Name != "batch" && caller.Dropped > caller.Offered/100 {
			t.Errorf("%s lost %d of %d requests", caller.Name, caller.Dropped, caller.Offered)
		}
	}
	// Rules that drop nothing would spare everyone, and flood the service.
	if most := uint64(100 * report.Seconds); report.Admitted > most {
		t.Errorf("%d requests were admitted, and maps can take %d", report.Admitted, most)
	}
	for _, note := range report.Notes {
		t.Error(note)
	}
}
