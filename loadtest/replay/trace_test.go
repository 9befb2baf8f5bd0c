package replay_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/grl/grl/loadtest/replay"
)

func writeTrace(t *testing.T, rows ...string) replay.Trace {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trace.csv")
	if err := os.WriteFile(path, []byte("time,requests\n"+strings.Join(rows, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	return replay.Trace{Path: path, Service: "maps"}
}

func traceRow(second, requests int) string { return fmt.Sprint(at(second).Unix(), ",", requests) }

func TestTrace(t *testing.T) {
	rows := []string{traceRow(0, 90_001), traceRow(60, 90_000), traceRow(240, 120_000)}
	source, rules := writeTrace(t, rows...), parse(t, "{name: r, limit: 1000}")
	r := run(t, source, rules)
	if r.Offered != 300_001 || !slices.Equal(r.Gaps, []replay.Gap{{at(120), at(240)}}) || r.Callers[0].Name != "unknown" {
		t.Errorf("report %+v", r)
	}
	near(t, "admitted", r.Admitted, 180_000, 0.001)

	slices.Reverse(rows)
	if unsorted := run(t, writeTrace(t, rows...), rules); !reflect.DeepEqual(r, unsorted) {
		t.Errorf("unsorted rows gave %+v", unsorted)
	}

	source.From, source.To, source.Scale = at(100), at(110), 1000
	if r = run(t, source, rules); r.Offered != 15_000_000 || r.From != at(100) || r.To != at(110) {
		t.Errorf("a scaled part gave %+v", r)
	}
	near(t, "admitted of a scaled part", r.Admitted, 10_000, 0.01)
}

func TestBadTrace(t *testing.T) {
	for cause, rows := range map[string][]string{
		"is also on line 2":     {traceRow(0, 1), traceRow(0, 1)},
		"interval seems to be":  {traceRow(0, 1), traceRow(2, 1), traceRow(5, 1)},
		"it takes two rows":     {traceRow(0, 1)},
		"trace.csv:4:":          {traceRow(0, 1), traceRow(1, 1), "soon,1"},
		"so set a smaller scal": {traceRow(0, 1), traceRow(1, 2e9)},
	} {
		if _, err := replay.Run(t.Context(), writeTrace(t, rows...), nil); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestATraceInOrderIsNotHeld(t *testing.T) {
	rows := make([]string, 50_000)
	for i := range rows {
		rows[i] = traceRow(i, 1)
	}
	source := writeTrace(t, rows...)
	clear(rows)
	before := liveHeap()
	for _, err := range source.Seconds(t.Context()) {
		if held := liveHeap() - before; err != nil || held > 256<<10 {
			t.Errorf("%d bytes are held; error %v", held, err)
		}
		break
	}
}
