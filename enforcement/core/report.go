package core

import (
	"math"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

const (
	// A report is split here. One full service on top stays under NATS's 1 MiB.
	splitBytes = 128 << 10
	// What an entry adds to its names, at most.
	entryBytes = 53
)

// report describes the given services. A regular report also carries the
// counts of the closed second.
func (m *Meter) report(services []*service, regular bool) []*wire.Report {
	var second int64
	if regular {
		second, m.unreported = m.unreported, 0
	}
	var reports []*wire.Report
	size := splitBytes
	for _, s := range services {
		if size >= splitBytes {
			m.seq++
			reports = append(reports, &wire.Report{
				Version: wire.Version,
				Stamp:   &wire.Stamp{Source: m.cfg.ID, Seq: m.seq, UptimeMs: m.line.now().Milliseconds()},
				Zone:    string(m.cfg.Zone),
				Second:  second,
			})
			size = 0
		}
		part := s.report(&m.line, regular, second != 0)
		last := reports[len(reports)-1]
		last.Services = append(last.Services, part)
		size += len(s.name) + entryBytes
		for _, b := range part.Buckets {
			size += len(b.Caller) + len(b.Procedure) + entryBytes
		}
	}
	return reports
}

func (s *service) report(line *timeline, regular, withCounts bool) *wire.ServiceReport {
	part := &wire.ServiceReport{Service: s.name, WantsRatios: s.policy == nil}
	// A gap of several looks says that the zone is too large for early reports alone.
	part.Sample = regular && s.policy != nil && s.policy.earlyGap > pace.Look
	s.trend.tell(line)
	for _, b := range s.buckets {
		var counts wire.Counts
		if withCounts {
			counts, b.reported = b.closed.Minus(b.reported), b.closed
		}
		rate, window := b.trend.tell(line)
		lastSecond := b.trend.lastSecond(line)
		if lastSecond == 0 && counts.Offered == 0 {
			continue
		}
		entry := &wire.BucketReport{
			Caller: b.caller, Procedure: b.procedure,
			Rate: float32(min(rate, wire.MaxRate)), LastSecond: float32(min(lastSecond, wire.MaxRate)),
			Offered: counts.Offered, Dropped: counts.Dropped, ShadowDropped: counts.ShadowDropped,
		}
		if window < 1 {
			entry.WindowMs = uint32(math.Ceil(window * 1000))
		}
		if part.Sample {
			entry.RecentRate = float32(min(b.trend.rateSince(line, line.tick-wire.SampleLooks), wire.MaxRate))
		}
		part.Buckets = append(part.Buckets, entry)
	}
	return part
}
