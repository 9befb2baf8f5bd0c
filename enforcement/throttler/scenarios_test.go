package throttler_test

import (
	"testing"
	"time"

	"github.com/grl/grl/enforcement/throttler"
)

func throttled() admitFunc { return throttler.New().Admit }

// steady keeps half of ten workers busy.
var steady = flow{procedure: "/get", rate: 250, work: 20 * ms}

var healthy = []scenario{
	{name: "steady", workers: 10, flows: []flow{steady}},
	{name: "nine tenths busy", workers: 10, flows: []flow{steady, {procedure: "/get", rate: 200, work: 20 * ms, from: 10 * sec}}},
	{name: "bursts", workers: 10, flows: []flow{steady, {procedure: "/get", rate: 60, work: 20 * ms, burst: 300, from: 5 * sec}}},
	{name: "slow procedure joins", workers: 400, flows: []flow{steady, {procedure: "/report", rate: 100, work: 2 * sec, from: 10 * sec}}},
	{name: "rare slow answers", workers: 100, flows: []flow{{procedure: "/get", rate: 500, work: 2 * ms, rareSlow: 0.05}}},
	{name: "cold start", workers: 10, flows: []flow{steady}, slowdown: slowBetween(0, 2*sec, 10)},
	{name: "pauses", workers: 10, flows: []flow{steady}, pause: 700 * ms},
	{name: "long polls", workers: 10, flows: []flow{steady, {procedure: "/poll", rate: 50, work: 15 * sec, noWorker: true}}},
	{name: "long polls alone", flows: []flow{{procedure: "/poll", rate: 50, work: 15 * sec, noWorker: true}}},
	{name: "traffic grows twentyfold", workers: 200, flows: []flow{{procedure: "/get", rate: 25, work: 100 * ms}, {procedure: "/get", rate: 475, work: 100 * ms, from: 20 * sec}}},
}

func TestHealthyUpstreamIsNeverRefused(t *testing.T) {
	for _, s := range healthy {
		t.Run(s.name, func(t *testing.T) {
			s.length = 40 * sec
			if got := s.run(t, throttled).between(0, s.length); got.refused != 0 || got.rate == 0 {
				t.Errorf("%+v, want no refusals", got)
			}
		})
	}
}

// Each upstream is in trouble from 10 s to 130 s.
const onset, settled, mended, end = 10 * sec, 20 * sec, 130 * sec, 145 * sec

var tenTimesSlower = slowBetween(onset, mended, 10)

var troubled = []struct {
	scenario
	capacity float64       // requests a second, in trouble
	work     time.Duration // of the slowest procedure, with no queue
}{
	{scenario{name: "ten times slower", workers: 10, flows: []flow{steady}, slowdown: tenTimesSlower}, 50, 200 * ms},
	{scenario{name: "two workers", workers: 2, flows: []flow{{procedure: "/get", rate: 200, work: 5 * ms}}, slowdown: tenTimesSlower}, 40, 50 * ms},
	{scenario{name: "a hundred workers", workers: 100, flows: []flow{{procedure: "/get", rate: 500, work: 50 * ms}}, slowdown: tenTimesSlower}, 200, 500 * ms},
	{scenario{name: "clients give up", workers: 10, flows: []flow{steady}, slowdown: tenTimesSlower, timeout: sec}, 50, 200 * ms},
	{scenario{name: "mixed procedures", workers: 10, slowdown: tenTimesSlower, flows: []flow{
		{procedure: "/get", rate: 200, work: 5 * ms}, {procedure: "/search", rate: 50, work: 80 * ms},
	}}, 50, 800 * ms},
	{scenario{name: "beside long polls", workers: 10, slowdown: tenTimesSlower, flows: []flow{
		steady, {procedure: "/poll", rate: 2, work: 30 * sec, noWorker: true},
	}}, 50, 0},
	{scenario{name: "slow from the start", workers: 10, flows: []flow{{procedure: "/get", rate: 100, work: 20 * ms}}, slowdown: slowBetween(0, mended, 10)}, 50, 200 * ms},
}

func TestSlowUpstreamKeepsItsLatencyAndRecovers(t *testing.T) {
	for _, c := range troubled {
		t.Run(c.name, func(t *testing.T) {
			c.length = end
			all := c.run(t, throttled)
			first, slow, after := all.between(onset, settled), all.between(settled, mended), all.between(mended+5*sec, end)
			t.Logf("onset %+v\nslow %+v\nafter %+v", first, slow, after)
			if c.work > 0 && slow.p99 > 5*c.work {
				t.Errorf("p99 is %v, want at most 5 times the work of %v", slow.p99, c.work)
			}
			if slow.rate < 0.75*c.capacity {
				t.Errorf("served %.0f a second, want 75%% of %.0f", slow.rate, c.capacity)
			}
			if after.refused > 0 {
				t.Errorf("refused %d from 5 s after the upstream mended", after.refused)
			}
		})
	}
}

func TestSlowUpstreamWithRoomIsSoonLeftAlone(t *testing.T) {
	s := scenario{length: 60 * sec, workers: 1000, flows: []flow{steady}, slowdown: tenTimesSlower}
	all := s.run(t, throttled)
	t.Logf("onset %+v", all.between(onset, 25*sec))
	if got := all.between(25*sec, s.length); got.refused > 0 {
		t.Errorf("%+v, want no refusals, since nothing queues", got)
	}
}

func TestBurstsPassAgainAfterTrouble(t *testing.T) {
	s := scenario{length: 60 * sec, workers: 10, slowdown: slowBetween(onset, 30*sec, 10), flows: []flow{
		steady, {procedure: "/get", rate: 50, work: 20 * ms, burst: 100},
	}}
	all := s.run(t, throttled)
	if during, after := all.between(onset, 30*sec), all.between(40*sec, s.length); during.refused == 0 || after.refused > 0 {
		t.Errorf("during %+v, after %+v; want refusals only during", during, after)
	}
}
