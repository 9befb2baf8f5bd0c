package core

import (
	"github.com/grl/grl/schema/wire"
)

const (
	// A report is split here. One full service on top stays under NATS's 1 MiB.
	splitBytes   = 128 << 10
	serviceBytes = 880 << 10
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
		part, bytes := s.report(&m.line, second != 0)
		last := reports[len(reports)-1]
		last.Services = append(last.Services, part)
		size += bytes
	}
	return reports
}

// report also returns the most that its result takes in a message.
func (s *service) report(line *timeline, withCounts bool) (_ *wire.ServiceReport, bytes int) {
	part := &wire.ServiceReport{Service: s.name, WantsRatios: s.policy == nil || s.policy.incomplete, Asked: s.asked}
	s.reported, s.asked, bytes = line.now(), false, len(s.name)+entryBytes
	room := wire.DropsBytes
	for _, b := range s.buckets {
		var counts wire.Counts
		if withCounts {
			counts, b.reported = b.closed.Minus(b.reported), b.closed
		}
		rate, lastSecond := b.history.tell(line), b.history.lastSecond(line)
		if lastSecond == 0 && counts.Offered == 0 {
			continue
		}
		caller := b.key().MarkedCaller()
		part.Buckets = append(part.Buckets, &wire.BucketReport{
			Caller: caller, Procedure: b.procedure,
			Rate: float32(min(rate, wire.MaxRate)), LastSecond: float32(min(lastSecond, wire.MaxRate)),
			Offered: counts.Offered, Dropped: counts.Dropped, ShadowDropped: counts.ShadowDropped,
			Rules: b.reportRules(counts, line.now()).Messages(&room),
		})
		bytes += len(caller) + len(b.procedure) + entryBytes
	}
	bytes += wire.DropsBytes - room
	rs := s.rules.Load()
	if rs == nil {
		return part, bytes
	}
	for _, g := range rs.gates {
		if g.group.Tier == budgetTier {
			continue
		}
		if c := g.report(line, withCounts && s.policy.largeZone()); c != nil {
			part.Groups = append(part.Groups, c)
		}
	}
	part.Grouped, part.Groups = true, wire.FitGroups(part.Groups, serviceBytes-bytes)
	for _, c := range part.Groups {
		bytes += c.Size()
	}
	return part, bytes
}
