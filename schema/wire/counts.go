package wire

// Counts are whole numbers of requests. Offered includes the other two.
type Counts struct{ Offered, Dropped, ShadowDropped uint64 }

// Plus returns the sum.
func (c Counts) Plus(d Counts) Counts {
	return Counts{c.Offered + d.Offered, c.Dropped + d.Dropped, c.ShadowDropped + d.ShadowDropped}
}

// Minus returns what c has counted since it was d.
func (c Counts) Minus(d Counts) Counts {
	return Counts{c.Offered - d.Offered, c.Dropped - d.Dropped, c.ShadowDropped - d.ShadowDropped}
}

// Admitted is what was served, shadow drops included.
func (c Counts) Admitted() uint64 { return c.Offered - c.Dropped }

func (c Counts) valid() bool { return c.Dropped <= c.Offered && c.ShadowDropped <= c.Admitted() }

// Counts returns the bucket's whole counts.
func (b *BucketReport) Counts() Counts { return Counts{b.Offered, b.Dropped, b.ShadowDropped} }
