package replay

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/trace"
)

// Save writes a source as a slice: a small text file that [Trace] replays to the same report.
func Save(ctx context.Context, w io.Writer, source Source) error {
	slice, reported := trace.NewSliceWriter(w), false
	var records []trace.Record
	for second, err := range source.Seconds(ctx) {
		if skipped, ok := errors.AsType[*SkippedRecord](err); ok {
			slice.Skip(trace.Skip(*skipped))
			continue
		} else if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		records = records[:0]
		for _, c := range second.Counts {
			if c.Request != nil {
				return errors.New("a slice holds no addresses, methods or queries, so it would not replay as an access log does; keep the lines of the log instead")
			}
			name := c.lane().bucket
			records = append(records, trace.Record{
				Zone: c.Zone, Bucket: schema.Bucket{Service: name.Service, Caller: name.MarkedCaller(), Procedure: name.Procedure},
				Requests: c.Offered, Dropped: c.Dropped, ShadowDropped: c.ShadowDropped,
			})
		}
		slice.Second(second.Time, second.LeadIn, records)
		reported = reported || !second.LeadIn
	}
	if !reported {
		return ErrNoData
	}
	return slice.Close()
}
