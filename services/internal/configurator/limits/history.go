package limits

import "time"

func init() { kinds["history"] = history{} }

// history is the peak of ordinary traffic in the window, plus headroom.
type history struct{}

func (history) NeedsHistory() bool { return true }
func (history) Schedules() bool    { return false }

func (history) Propose(s *Settings, _ time.Time, past *Traffic) Proposal {
	need, basis := past.Peak()
	return Proposal{Limit: need * (1 + s.Headroom), Basis: basis}
}
