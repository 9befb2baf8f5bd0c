package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grl/grl/schema/yamlfile"
)

func (s *Scenario) readStream(n yamlfile.Node, dir string, index int) Stream {
	stream := Stream{Caller: "caller-" + strconv.Itoa(index+1), Procedure: "/"}
	f, ok := n.Fields("caller", "procedure", "where", "rate", "steps", "trace", "scale", "repeat", "in_turn", "retries", "backoff")
	if !ok {
		return stream
	}
	if caller, ok := f.Get("caller").Text(); ok {
		stream.Caller = caller
	}
	if procedure, ok := f.Get("procedure").Text(); ok {
		stream.Procedure = procedure
	}
	places, _ := f.Get("where").List()
	for _, place := range places {
		stream.Where = append(stream.Where, s.readPlace(place))
	}
	stream.Repeat, stream.InTurn = duration(f.Get("repeat"), 0), duration(f.Get("in_turn"), 0)
	stream.Retries, stream.Backoff = count(f.Get("retries"), 0, 0, maxRetries), duration(f.Get("backoff"), 100*time.Millisecond)

	if path, ok := f.Get("trace").Text(); ok {
		if f.Get("rate").Present() || f.Get("steps").Present() || f.Get("repeat").Present() {
			n.Problemf("a stream takes its traffic from a trace, or from rate, steps and repeat, not from both")
		}
		scale, ok := f.Get("scale").Rate() // for its spellings of numbers
		if ok && scale == 0 {
			f.Get("scale").Problemf("want more than 0")
		}
		var err error
		stream.Counts, err = s.readTrace(beside(dir, path), cmp.Or(scale, 1), s.Duration)
		f.Get("trace").Check(err)
		return stream
	}
	if f.Get("scale").Present() {
		f.Get("scale").Problemf("only a trace is scaled")
	}
	rate, _ := f.Need("rate").Rate()
	stream.Shape = []Step{{Rate: rate}}
	steps, _ := f.Get("steps").List()
	for _, item := range steps {
		step, ok := readStep(item)
		if before := stream.Shape[len(stream.Shape)-1].At; ok && step.At <= before {
			item.Problemf("this step is at %s, which is not after %s", step.At, before)
		}
		stream.Shape = append(stream.Shape, step)
	}
	return stream
}

func readStep(n yamlfile.Node) (step Step, ok bool) {
	f, ok := n.Fields("at", "rate", "ramp_to")
	if !ok {
		return step, false
	}
	step.At, step.Ramp = duration(f.Need("at"), MaxDuration), f.Get("ramp_to").Present()
	switch {
	case !step.Ramp:
		step.Rate, _ = f.Need("rate").Rate()
	case f.Get("rate").Present():
		n.Problemf("a step has rate or ramp_to, not both")
	default:
		step.Rate, _ = f.Get("ramp_to").Rate()
	}
	return step, true
}

func (s *Stream) peak() (peak float64) {
	if len(s.Counts) > 0 {
		return float64(slices.Max(s.Counts))
	}
	for _, step := range s.Shape {
		peak = max(peak, step.Rate)
	}
	return peak
}

func signedDuration(n yamlfile.Node) (time.Duration, bool) {
	text, ok := n.Text()
	if !ok {
		return 0, false
	}
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || d.Abs() > MaxDuration {
		n.Problemf("%q is not a time such as 500ms, 30s or 10m, of at most %s", text, MaxDuration)
		return 0, false
	}
	return d, true
}

func duration(n yamlfile.Node, fallback time.Duration) time.Duration {
	d, ok := signedDuration(n)
	if ok && d < 0 {
		n.Problemf("the time cannot be negative")
	}
	if !ok || d < 0 {
		return fallback
	}
	return d
}

func count(n yamlfile.Node, fallback, least, most int) int {
	v, ok := n.Rate() // for its spellings of thousands
	if ok && (v != math.Trunc(v) || v < float64(least) || v > float64(most)) {
		ok = n.Check(fmt.Errorf("want a whole number from %d to %d", least, most))
	}
	if !ok {
		return fallback
	}
	return int(v)
}

func share(n yamlfile.Node) float64 {
	text, ok := n.Text()
	if !ok {
		return 0
	}
	number, percent := strings.CutSuffix(text, "%")
	v, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		v /= 100
	}
	if err != nil || math.IsNaN(v) || v < 0 || v > 1 {
		n.Problemf("%q is not a share such as 0.02 or 2%%", text)
		return 0
	}
	return v
}
