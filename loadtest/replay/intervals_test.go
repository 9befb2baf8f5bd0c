package replay_test

import (
	"fmt"
	"testing"

	"github.com/grl/grl/loadtest/replay"
)

func TestIntervalsKeepTheirCountsAndMakeNoSpike(t *testing.T) {
	heavy := count("eats", 601)
	heavy.Dropped, heavy.ShadowDropped = 500, 101
	source := replay.Intervals{All: func(yield func(replay.Interval, error) bool) {
		for i := range 120 {
			yield(replay.Interval{Start: at(0), Seconds: 60, Count: count(fmt.Sprint("thin", i), 1)}, nil)
		}
		yield(replay.Interval{Start: at(30), Seconds: 60, Count: heavy}, nil)
		yield(replay.Interval{Start: at(100), Seconds: 1, Count: count("eats", 1)}, nil)
	}}
	for second, err := range source.Seconds(t.Context()) {
		if err != nil || len(second.Counts) > 5 {
			t.Fatalf("%d buckets at %v; error %v", len(second.Counts), second.Time, err)
		}
		for _, c := range second.Counts {
			if c.Dropped+c.ShadowDropped > c.Offered {
				t.Errorf("at %v: %+v", second.Time, c)
			}
		}
	}
	for silent, missing := range map[bool]int64{false: 10, true: 0} {
		source.Silent = silent
		if r := run(t, source, nil); r.Offered != 722 || r.RecordedDropped != 500 || r.RecordedShadowDropped != 101 || r.MissingSeconds != missing {
			t.Errorf("silent %t: %+v", silent, r)
		}
	}
}
