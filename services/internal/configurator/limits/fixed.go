package limits

import "time"

func init() { kinds["fixed"] = fixed{} }

// fixed is a contractual quota.
type fixed struct{}

func (fixed) NeedsHistory() bool { return false }
func (fixed) Schedules() bool    { return false }

func (fixed) Propose(s *Settings, _ time.Time, _ *Traffic) Proposal { return Proposal{Limit: s.Quota} }
