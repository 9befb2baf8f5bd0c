package trace

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

const (
	sliceVersion      = 1
	maxSliceLineBytes = 64 << 20
	// A line stands for at most this many seconds, so that its sums cannot overflow.
	longestRepeat = 86_400
	// After this many buckets a writer uses their numbers again, so that no reader holds more.
	mostNumbered = 100_000
)

// A sliceLine is one line of a slice. It gives the version, numbers a bucket,
// tells of a skipped record, or has the counts of a second.
type sliceLine struct {
	Version int `json:"grl_slice,omitempty"`

	Bucket int `json:"bucket,omitempty"`
	sliceBucket

	Skipped *Skip `json:"skipped,omitempty"`

	Time time.Time `json:"time,omitzero"`
	// Seconds is how many in a row had these counts, if more than one.
	Seconds uint64 `json:"seconds,omitempty"`
	LeadIn  bool   `json:"lead_in,omitempty"`
	// Buckets are left out where they are those of the last line that had any.
	Buckets       []int    `json:"buckets,omitempty"`
	Offered       []uint64 `json:"offered,omitempty"`
	Dropped       []uint64 `json:"dropped,omitempty"`
	ShadowDropped []uint64 `json:"shadow_dropped,omitempty"`
}

type sliceBucket struct {
	Zone      schema.Zone `json:"zone,omitempty"`
	Service   string      `json:"service,omitempty"`
	Caller    string      `json:"caller,omitempty"`
	Procedure string      `json:"procedure,omitempty"`
}

// A SliceWriter writes seconds of traffic exactly, in lines of JSON that name each bucket once.
type SliceWriter struct {
	out     *bufio.Writer
	encoder *json.Encoder
	numbers map[sliceBucket]int
	// pending may yet stand for more seconds, and buckets are those last written.
	pending sliceLine
	buckets []int
}

// NewSliceWriter starts a slice. Close says whether it could be written.
func NewSliceWriter(w io.Writer) *SliceWriter {
	s := &SliceWriter{out: bufio.NewWriter(w), numbers: map[sliceBucket]int{}}
	s.encoder = json.NewEncoder(s.out)
	s.encoder.SetEscapeHTML(false)
	s.write(sliceLine{Version: sliceVersion})
	return s
}

// A failure stays in out, for Flush to return.
func (s *SliceWriter) write(line sliceLine) { _ = s.encoder.Encode(line) }

// Skip notes a record that could not be used.
func (s *SliceWriter) Skip(skip Skip) { s.write(sliceLine{Skipped: &skip}) }

// Second adds the next second that has data. Only the names and counts of its records matter.
func (s *SliceWriter) Second(at time.Time, leadIn bool, records []Record) {
	if len(s.numbers) > mostNumbered {
		s.flush()
		clear(s.numbers)
	}
	line := sliceLine{Time: at.UTC(), Seconds: 1, LeadIn: leadIn}
	for _, r := range records {
		if r.Requests == 0 {
			continue
		}
		b := sliceBucket{r.Zone, r.Service, r.Caller, r.Procedure}
		if s.numbers[b] == 0 {
			s.numbers[b] = len(s.numbers) + 1
			s.write(sliceLine{Bucket: s.numbers[b], sliceBucket: b})
		}
		line.Buckets, line.Offered = append(line.Buckets, s.numbers[b]), append(line.Offered, r.Requests)
		line.Dropped, line.ShadowDropped = append(line.Dropped, r.Dropped), append(line.ShadowDropped, r.ShadowDropped)
	}
	if s.pending.goesOnAs(&line) {
		s.pending.Seconds++
		return
	}
	s.flush()
	s.pending = line
}

func (l *sliceLine) goesOnAs(next *sliceLine) bool {
	return l.Seconds < longestRepeat && l.Time.Add(time.Duration(l.Seconds)*time.Second).Equal(next.Time) && l.LeadIn == next.LeadIn &&
		slices.Equal(l.Buckets, next.Buckets) && slices.Equal(l.Offered, next.Offered) &&
		slices.Equal(l.Dropped, next.Dropped) && slices.Equal(l.ShadowDropped, next.ShadowDropped)
}

func (s *SliceWriter) flush() {
	line := s.pending
	s.pending = sliceLine{}
	switch line.Seconds {
	case 0:
		return
	case 1:
		line.Seconds = 0
	}
	if slices.Equal(line.Buckets, s.buckets) {
		line.Buckets = nil
	} else if len(line.Buckets) > 0 {
		s.buckets = line.Buckets
	}
	for _, counts := range []*[]uint64{&line.Dropped, &line.ShadowDropped} {
		for n := len(*counts); n > 0 && (*counts)[n-1] == 0; n-- {
			*counts = (*counts)[:n-1]
		}
	}
	s.write(line)
}

// Close writes what is left.
func (s *SliceWriter) Close() error {
	s.flush()
	return s.out.Flush()
}

func (f *File) scanSlice(text *bufio.Reader) error {
	names := map[int]sliceBucket{}
	var buckets []int
	var end time.Time
	return f.eachLine(text, maxSliceLineBytes, func(number int, data []byte) error {
		var line sliceLine
		switch err := json.Unmarshal(data, &line); {
		case err != nil:
			return f.problem(number, "not a line of a slice: %v", err)
		case line.Version > sliceVersion:
			return f.problem(number, "this slice is of version %d, which takes a later grl", line.Version)
		case line.Version > 0:
			return nil
		case line.Bucket > 0:
			names[line.Bucket] = line.sliceBucket
			return nil
		case line.Skipped != nil:
			f.skip(*line.Skipped)
			return nil
		case line.Time.IsZero() || line.Time.Before(end):
			return f.problem(number, "the line has no time, or one that an earlier line has passed")
		case len(line.Buckets) > 0:
			buckets = line.Buckets
		}
		records, err := line.records(buckets, names)
		if err != nil {
			return f.problem(number, "%v", err)
		}
		for _, r := range records {
			r.Line, end = number, r.End()
			if err := f.add(r); err != nil {
				return err
			}
		}
		return nil
	})
}

// records returns one of no requests, which stands for the time itself, and then one for each count.
func (l *sliceLine) records(buckets []int, names map[int]sliceBucket) ([]Record, error) {
	seconds := cmp.Or(l.Seconds, 1)
	if seconds > longestRepeat {
		return nil, fmt.Errorf("seconds is %d; the most is %d", seconds, longestRepeat)
	} else if len(l.Offered) > 0 && len(l.Offered) != len(buckets) || max(len(l.Dropped), len(l.ShadowDropped)) > len(l.Offered) {
		return nil, errors.New("the counts are not one for each bucket")
	}
	silence := Record{Time: l.Time.UTC(), Interval: time.Duration(seconds) * time.Second, LeadIn: l.LeadIn}
	records := []Record{silence}
	for i := range l.Offered {
		b, ok := names[buckets[i]]
		if !ok {
			return nil, fmt.Errorf("no line before this one names bucket %d", buckets[i])
		}
		var sums [3]uint64
		for j, counts := range [...][]uint64{l.Offered, l.Dropped, l.ShadowDropped} {
			if i >= len(counts) {
				continue
			} else if counts[i] > wire.MaxCount {
				return nil, fmt.Errorf("%d requests in a second; the most is %d", counts[i], uint64(wire.MaxCount))
			}
			sums[j] = counts[i] * seconds
		}
		r := silence
		r.Zone, r.Bucket = b.Zone, schema.Bucket{Service: b.Service, Caller: b.Caller, Procedure: b.Procedure}
		r.Requests, r.Dropped, r.ShadowDropped = sums[0], sums[1], sums[2]
		records = append(records, r)
	}
	return records, nil
}
