package sim

import (
	"cmp"
	"strconv"
	"time"

	"github.com/grl/grl/schema/yamlfile"
)

const defaultBackoff = 100 * time.Millisecond

func (s *Scenario) readStream(n yamlfile.Node, dir string, index int) (stream Stream) {
	f, ok := n.Fields("caller", "callers", "procedure", "procedures", "cost",
		"rate", "steps", "repeat", "trace", "scale", "arrivals", "batch", "every", "workers", "latency", "from", "until",
		"where", "clients", "pick", "in_turn", "reroute", "short_lived", "retries", "backoff")
	if !ok {
		return stream
	}
	stream.readNames(f, index)
	stream.Cost = uint64(count(f.Get("cost"), 0, 1, maxCost))
	stream.Retries, stream.Backoff = count(f.Get("retries"), 0, 0, maxRetries), duration(f.Get("backoff"), defaultBackoff)
	stream.Arrivals = yamlfile.Word(f.Get("arrivals"), RandomArrivals, EvenArrivals)
	stream.From, stream.Until = duration(f.Get("from"), 0), duration(f.Get("until"), never)
	if stream.Until <= stream.From {
		f.Get("until").Problemf("the stream ends at %s, which is not after %s", stream.Until, stream.From)
	}
	if stream.Until == never {
		stream.Until = 0
	}

	switch {
	case f.Get("workers").Present():
		refuse(f, "workers send when they are answered, and do not take this", "rate", "steps", "repeat", "trace", "arrivals", "batch", "retries", "short_lived")
		stream.Workers = count(f.Get("workers"), 1, 1, maxWorkers)
		stream.Latency = period(f.Need("latency"), time.Second)
		if stream.Backoff == 0 {
			stream.Backoff = period(f.Get("backoff"), defaultBackoff)
		}
	case f.Get("batch").Present():
		refuse(f, "batches are set by batch and every, and do not take this", "rate", "steps", "repeat", "trace", "arrivals")
		stream.Batch, stream.Every = count(f.Get("batch"), 1, 1, MaxRate), period(f.Need("every"), time.Second)
	case f.Get("trace").Present():
		if f.Get("rate").Present() || f.Get("steps").Present() || f.Get("repeat").Present() {
			n.Problemf("a stream takes its traffic from a trace, or from rate, steps and repeat, not from both")
		}
		stream.Counts = s.readCounts(f, dir)
	default:
		stream.Shape, stream.Repeat = readShape(f), duration(f.Get("repeat"), 0)
	}
	if !f.Get("trace").Present() {
		refuse(f, "only a trace is scaled", "scale")
	}
	if !f.Get("batch").Present() {
		refuse(f, "only batches take this; set batch", "every")
	}
	if !f.Get("workers").Present() {
		refuse(f, "only workers wait for an answer; set workers", "latency")
	}
	s.readRoute(f, &stream)
	if stream.Workers == 0 {
		stream.readShortLived(f)
	}
	return stream
}

// refuse reports each of the keys that is present.
func refuse(f yamlfile.Fields, why string, keys ...string) {
	for _, key := range keys {
		if n := f.Get(key); n.Present() {
			n.Problemf("%s", why)
		}
	}
}

func (s *Stream) readNames(f yamlfile.Fields, index int) {
	s.Callers, s.Procedures = count(f.Get("callers"), 0, 1, maxNames), count(f.Get("procedures"), 0, 1, maxNames)
	s.Caller, s.Procedure = "caller-", "/"
	if s.Callers == 0 {
		s.Caller += strconv.Itoa(index + 1)
	}
	if caller, ok := f.Get("caller").Text(); ok {
		s.Caller = caller
	}
	if procedure, ok := f.Get("procedure").Text(); ok {
		s.Procedure = procedure
	}
}

func (s *Scenario) readRoute(f yamlfile.Fields, stream *Stream) {
	places, _ := f.Get("where").List()
	for _, place := range places {
		stream.Where = append(stream.Where, s.readPlace(place))
	}
	within := 0
	for _, z := range s.Layout.Zones {
		if stream.Where.Contains(z.Name) {
			within += z.Clients
		}
	}
	stream.Clients = count(f.Get("clients"), 0, 1, cmp.Or(within, MaxClients)) // none only after a mistake in where
	stream.InTurn, stream.Reroute = duration(f.Get("in_turn"), 0), yes(f.Get("reroute"))
	stream.Pick = yamlfile.Word(f.Get("pick"), PickRandom, PickRoundRobin, PickSticky)
	switch {
	case stream.InTurn > 0:
		refuse(f, "in_turn already picks the client", "pick")
	case stream.Workers > 0:
		stream.Pick = cmp.Or(stream.Pick, PickSticky)
	case stream.Pick == PickSticky:
		f.Get("pick").Problemf("only workers keep to a client; to send everything to one, write clients: 1")
	}
}

func (s *Stream) readShortLived(stream yamlfile.Fields) {
	n := stream.Get("short_lived")
	f, ok := n.Fields("requests", "lifetime", "wait")
	if !ok {
		return
	}
	refuse(stream, "short-lived clients send their own requests, and do not take this", "retries", "reroute")
	s.ShortLived = &ShortLived{
		Requests: count(f.Need("requests"), 1, 1, MaxRate),
		Lifetime: period(f.Need("lifetime"), time.Second), Wait: duration(f.Get("wait"), 0),
	}
	if alive := max(float64(s.Batch), s.peakArrivals()*(s.ShortLived.Wait+s.ShortLived.Lifetime).Seconds()); alive > MaxClients {
		n.Problemf("%.0f clients would be alive at once; the most is %d", alive, MaxClients)
	}
}

func (s *Scenario) readCounts(f yamlfile.Fields, dir string) []uint64 {
	path, ok := f.Get("trace").Text()
	if !ok {
		return nil
	}
	scale, ok := f.Get("scale").Rate() // for its spellings of numbers
	if ok && scale == 0 {
		f.Get("scale").Problemf("want more than 0")
	}
	counts, err := s.readTrace(beside(dir, path), cmp.Or(scale, 1), s.Duration)
	f.Get("trace").Check(err)
	return counts
}

func readShape(f yamlfile.Fields) []Step {
	rate, _ := f.Need("rate").Rate()
	shape := []Step{{Rate: rate}}
	steps, _ := f.Get("steps").List()
	for _, item := range steps {
		step, ok := readStep(item)
		if before := shape[len(shape)-1].At; ok && step.At <= before {
			item.Problemf("this step is at %s, which is not after %s", step.At, before)
		}
		shape = append(shape, step)
	}
	return shape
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
