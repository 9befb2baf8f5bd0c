package sim

import (
	"regexp"
	"slices"
	"testing"
	"time"
)

// These keys, however they are spelt, would have the fuzzer open files of its choice.
var namesAFile = regexp.MustCompile(`(?i)trace|rules|[^\n -~]|[\\!]`)

// Whatever is accepted must run, and count each request once.
func FuzzScenario(f *testing.F) {
	for _, name := range BuiltIn() {
		data, _ := Source(name)
		f.Add(string(data))
	}
	f.Add(newSchedule(1).file(50))
	f.Add("{duration: 6s, limit: 5, clients: 4, traffic: [{rate: 20, retries: 2, backoff: 0s, in_turn: 1s, where: eu}], faults: [{do: stall, at: 1s, for: 2s}]}")
	f.Add("{duration: 6s, limit: 5, traffic: [{workers: 3, latency: 50ms, pick: random, reroute: yes, cost: 2}, {batch: 2, every: 1s, callers: 3, short_lived: {requests: 2, lifetime: 1s}}], faults: [{do: stop, at: 1s, replica: 1}]}")
	f.Fuzz(func(t *testing.T, file string) {
		if namesAFile.MatchString(file) {
			t.Skip()
		}
		s, err := parse(file)
		if err != nil || s.Clients() > 100 || slices.ContainsFunc(s.Traffic, func(s Stream) bool { return s.peak() > 10_000 || s.ShortLived != nil && s.peak() > 200 }) {
			return
		}
		s.Duration, s.Warmup = min(s.Duration, 3*time.Second), 0
		r := play(t, s, GRL, 1)
		var offered uint64
		for _, stream := range r.Streams {
			offered += stream.Offered
		}
		if r.Offered != r.Admitted+r.Dropped || r.Offered != offered {
			t.Errorf("the streams offered %d, and the whole is %+v", offered, r.Tally)
		}
	})
}
