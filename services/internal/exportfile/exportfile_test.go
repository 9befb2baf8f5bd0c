package exportfile

import (
	"errors"
	"io"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/usage"
)

const midnight = 1893456000

func row(second, interval int64, caller string, zone schema.Zone, offered, dropped uint64) usage.Row {
	return usage.Row{Time: midnight + second, Interval: interval, Bucket: schema.Bucket{Service: "maps", Caller: caller, Procedure: "/a,b"},
		Zone: zone, Offered: offered, Dropped: dropped, ShadowDropped: 1}
}

func stored(yield func(usage.Row, error) bool) {
	for _, r := range []usage.Row{
		row(0, 1, "rides", "us/a", 5, 0), row(0, 1, "eats", "us/b", 10, 4), row(0, 1, "eats", "us/a", 20, 0),
		row(59, 1, "eats", "us/a", 7, 1), row(300, 300, "eats", "us/a", 900, 0),
	} {
		if !yield(r, nil) {
			return
		}
	}
}

func TestCSV(t *testing.T) {
	for opts, want := range map[Options]string{
		{}: `time,caller,procedure,offered,admitted,dropped,shadow_dropped,seconds
2030-01-01T00:00:00Z,eats,"/a,b",30,26,4,2,1
2030-01-01T00:00:00Z,rides,"/a,b",5,5,0,1,1
2030-01-01T00:00:59Z,eats,"/a,b",7,6,1,1,1
2030-01-01T00:05:00Z,eats,"/a,b",900,900,0,1,300
`,
		{Step: time.Minute, ByZone: true}: `time,caller,procedure,offered,admitted,dropped,shadow_dropped,seconds,zone
2030-01-01T00:00:00Z,eats,"/a,b",27,26,1,2,60,us/a
2030-01-01T00:00:00Z,eats,"/a,b",10,6,4,1,60,us/b
2030-01-01T00:00:00Z,rides,"/a,b",5,5,0,1,60,us/a
2030-01-01T00:05:00Z,eats,"/a,b",900,900,0,1,300,us/a
`,
	} {
		var got strings.Builder
		if n, err := opts.CSV(&got, Lines(stored, opts)); n != 4 || err != nil || got.String() != want {
			t.Errorf("%+v: %d lines, %v:\n%s", opts, n, err, &got)
		}
	}
}

func TestJSON(t *testing.T) {
	const want = `{"time":"2030-01-01T00:00:00Z","seconds":3600,"caller":"eats","procedure":"/a,b","offered":937,"admitted":932,"dropped":5,"shadow_dropped":4}` + "\n"
	var got strings.Builder
	if n, err := JSON(&got, Lines(stored, Options{Step: time.Hour})); n != 2 || err != nil || !strings.HasPrefix(got.String(), want) {
		t.Errorf("%d lines, %v:\n%s", n, err, &got)
	}
}

func TestAFailedReadIsNotAShortExport(t *testing.T) {
	broken := func(yield func(usage.Row, error) bool) { yield(usage.Row{}, io.ErrUnexpectedEOF) }
	for _, write := range []func(io.Writer, iter.Seq2[Line, error]) (int, error){Options{}.CSV, JSON} {
		if _, err := write(io.Discard, Lines(broken, Options{})); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("got %v", err)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	for name, want := range map[string]string{
		"eats-eu": "eats-eu", "/a=b;c": "/a=b;c", "café": "café",
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "＝1": "'＝1", " =1": "' =1", "'=1": "''=1",
		"/a;=1+1": "/a;'=1+1", `/a;"=1`: `/a;'"=1`, "\t=1": `\t=1`, "\x1b[2J": `\x1b[2J`,
	} {
		if got := cell(name); got != want {
			t.Errorf("%q became %q, want %q", name, got, want)
		}
	}
}
