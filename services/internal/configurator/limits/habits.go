package limits

const (
	habitRunDays  = 7
	habitRunWeeks = 3
)

// acceptHabits takes back traffic that was set aside at the same time seven days
// or three weeks running. Without this, a job that outgrew its limit would be
// throttled, and so teach nothing, for ever.
func (t *Traffic) acceptHabits() {
	believed := func(s *slot) float64 { return s.peak }
	// Raising a limit a little at a time would take a weekly job months.
	offered := func(s *slot) float64 { return s.point.Peak }
	// Newest first, so that each run is judged on marks not yet taken back.
	for i := t.now; i >= 0; i-- {
		if s := &t.slots[i]; s.setAside() {
			peak := max(t.leastOfRun(i, slotsPerDay, habitRunDays, believed), t.leastOfRun(i, slotsPerWeek, habitRunWeeks, offered))
			if peak > 0 {
				s.peak, s.surge, s.throttled = peak, false, false
			}
		}
	}
}

func (s *slot) setAside() bool { return s.point != nil && !s.planned && !s.ordinary() }

// leastOfRun returns the least peak of a run that ends in slot last, or 0 if at
// one of its times nothing was set aside.
func (t *Traffic) leastOfRun(last, stride, length int, peak func(*slot) float64) float64 {
	least := peak(&t.slots[last])
	for at := last - stride; length > 1 && least > 0; at, length = at-stride, length-1 {
		most := 0.0
		for i := max(at-1, 0); i <= at+1; i++ {
			if s := &t.slots[i]; s.setAside() {
				most = max(most, peak(s))
			}
		}
		least = min(least, most)
	}
	return least
}
