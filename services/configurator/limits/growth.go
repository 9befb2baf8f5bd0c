package limits

const (
	// Growth is a rise that holds for most of the last three days, against the
	// same hours of every earlier week. An attack lifts a few hours; growth lifts
	// them all.
	growthSlots    = 3 * slotsPerDay
	growthQuantile = 1.0 / 3
	// Hours are compared in blocks, so that light traffic is not all noise.
	blockSlots = 4
	maxGrowth  = 3
)

// measureGrowth returns the factor by which traffic has lately grown, or 1.
func (t *Traffic) measureGrowth() float64 {
	growth := 0.0
	for back := slotsPerWeek; back <= t.now; back += slotsPerWeek {
		var ratios []float64
		for end := t.now; end > t.now-growthSlots && end-back >= blockSlots; end -= blockSlots {
			var lately, before float64
			for i := end - blockSlots; i < end; i++ {
				if t.slots[i].known() && t.slots[i-back].known() {
					lately, before = lately+t.slots[i].mean, before+t.slots[i-back].mean
				}
			}
			if before > 0 {
				ratios = append(ratios, lately/before)
			}
		}
		if len(ratios) < growthSlots/blockSlots/3 {
			continue
		}
		// The least, since a quiet week makes any other look like growth.
		if g := quantile(ratios, growthQuantile); growth == 0 || g < growth {
			growth = g
		}
	}
	return min(max(growth, 1), maxGrowth)
}
