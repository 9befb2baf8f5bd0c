package store

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/usage"
)

func TestAGapIsNotZero(t *testing.T) {
	r := newRig(t, Config{})
	r.ingest(eats("us/a", t0+5, 7), second("us/a", t0+10*minute, "maps"), second("us/a", t0+5*minute, "other"))
	for range 2 {
		equal(t, "points", r.points(usage.Series{Service: "maps", Caller: "eats"}, t0, t0+hour, 5*minute), []usage.Point{
			{Time: t0, Seconds: 1, Offered: 7, Peak: 7, PeakTime: t0 + 5},
			{Time: t0 + 10*minute, Seconds: 1, PeakTime: t0 + 10*minute},
		})
		equal(t, "a zone never heard", r.points(usage.Series{Service: "maps", Place: "us/b"}, t0, t0+hour, minute), nil)
		services, err := r.Services(t.Context())
		r.must(err)
		equal(t, "service", services[len(services)-2], usage.Service{Name: "maps", First: at(t0 + 5), Latest: at(t0 + 10*minute)})
		r.pass("us/a", t0+3*day)
		r.maintain()
	}
}

func TestAnOutageClosesNothing(t *testing.T) {
	r := newRig(t, Config{})
	r.pass("us/a", t0)
	r.ingest(eats("us/a", t0+hour, 5))
	r.maintain() // thirty days on, by the clock
	equal(t, "the fuller replica", r.ingest(eats("us/a", t0+hour, 8)), Ingested{Taken: 1})
	equal(t, "offered", r.points(wholeService, t0, t0+day, day)[0].Offered, 8)
}

func TestARebuildWaitsForItsSlowestZone(t *testing.T) {
	r := newRig(t, Config{})
	r.ingest(eats("us/a", t0+hour, 5))
	r.pass("eu/a", t0)
	r.pass("us/a", t0+20*day)
	r.maintain()
	r.ingest(eats("eu/a", t0+hour, 6))
	r.pass("eu/a", t0+20*day)
	r.maintain()
	equal(t, "seconds kept", r.count(`slots WHERE service = 'maps'`), 0)
	equal(t, "the joint peak", r.points(wholeService, t0, t0+day, day)[0].Peak, 11)
}

func TestWildTimesCloseNothing(t *testing.T) {
	r := newRig(t, Config{})
	r.ingest(eats("us/a", t0, 5))
	r.pass("us/a", t0)
	r.now += day // us/a is no longer waited for
	equal(t, "result", r.ingest(eats("eu/a", r.now, 1), eats("us/a", r.now+400*day, 1), eats("us/a", 1, 1)), Ingested{Taken: 1, Future: 1, Expired: 1})
	r.maintain()
	r.ingest(eats("us/a", r.now, 1))
	r.maintain()
	equal(t, "closed", r.count(`rollups WHERE closed`), 0)
	equal(t, "the first row's interval", r.export("maps")[0].Interval, 1)
}

func TestRecordsAfterClosingCountOnce(t *testing.T) {
	for _, later := range []int64{7 * hour, 9 * hour, 3 * day} {
		r := newRig(t, Config{})
		low, high := eats("us/a", t0+hour-1, 5), eats("us/a", t0+hour-1, 2)
		low.Shards, high.Shards = 0b01, 0b10
		r.ingest(low)
		r.pass("us/a", t0+later)
		r.maintain()
		r.now += hour // so that the late zone goes quiet
		late := []*wire.Record{low, high, eats("eu/a", t0+hour-1, 6), eats("us/a", t0+hour-2, 1), eats("us/a", t0+hour-1, 9)}
		equal(t, "late", r.ingest(late...), Ingested{Taken: 3, Closed: 2})
		for range 3 {
			equal(t, "points", r.points(wholeService, t0, t0+day, 5*minute),
				[]usage.Point{{Time: t0 + 55*minute, Seconds: 2, Offered: 14, Peak: 8, PeakTime: t0 + hour - 1}})
			r.now += hour
			r.pass("us/a", t0+later)
			r.maintain()
			r.ingest(late...)
		}
		equal(t, "at last", r.ingest(late...), Ingested{Closed: 5})
		equal(t, "rows", len(r.export("maps")), 2)
	}
}

func TestJunkNamesAreBounded(t *testing.T) {
	r := newRig(t, Config{})
	var total uint64
	for i := range int64(6) {
		record := eats("us/a", t0+i/3*slotWidth+i, 50)
		for j := range 600 {
			name := fmt.Sprint("junk", i, "-", j)
			record.Services[0].Buckets = append(record.Services[0].Buckets, bucket(name, "/"+name, 1))
		}
		r.ingest(record, record)
		total += 650
	}
	r.pass("us/a", t0+3*day)
	r.maintain()

	listed, err := r.List(t.Context(), "maps", time.Time{}, time.Time{})
	r.must(err)
	equal(t, "names stored", r.count(`series`), len(listed))
	listed = slices.DeleteFunc(listed, func(s usage.Series) bool { return s.Place != "us/a" })
	answer, err := r.Read(t.Context(), usage.Query{Series: listed, From: at(t0), To: at(t0 + day), Step: 24 * time.Hour})
	r.must(err)
	names, sums := map[[2]bool]int{}, map[[2]bool]uint64{}
	for i, s := range listed {
		kind := [2]bool{s.Caller == "", s.Procedure == ""}
		names[kind]++
		sums[kind] += answer[i][0].Offered
	}
	equal(t, "kinds", len(names), 4)
	for kind, n := range names {
		equal(t, "bounded", n <= wire.MaxBuckets, true)
		equal(t, "sum", sums[kind], total)
	}
	equal(t, "the heavy bucket", r.points(usage.Series{Service: "maps", Caller: "eats", Procedure: "/geocode"}, t0, t0+day, day),
		[]usage.Point{{Time: t0, Seconds: 6, Offered: 300, Peak: 50, PeakTime: t0}})
}

func TestRetentionFreesSpace(t *testing.T) {
	r := newRig(t, Config{})
	f := newFleet(1, 200, 1)
	for _, slot := range []int64{t0, t0 + 2*day, t0 + 3*day} {
		var records []*wire.Record
		for i := range int64(slotWidth) {
			records = append(records, f.second(slot+i)...)
		}
		r.ingest(records...)
	}
	r.maintain()
	fileSize := func() int64 {
		info, err := os.Stat(r.path)
		r.must(err)
		return info.Size()
	}
	before := fileSize()
	r.now += 9 * day
	r.maintain()
	equal(t, "days that a clock alone has left", len(r.points(usage.Series{Service: "service-0"}, t0, t0+4*day, day)), 3)
	for i := range int64(witnesses) {
		r.ingest(&wire.Record{Zone: fleetZones[0], Shards: wire.AllShards, Second: r.now - i*minute})
	}
	r.maintain()
	if after := fileSize(); after > before/2 {
		t.Errorf("the file went from %d to %d bytes", before, after)
	}
	for _, table := range []string{"slots", "parts", "rollups", "points", "series"} {
		equal(t, table, r.count(table), 0)
	}
}

func TestOffsetsBelongToATopic(t *testing.T) {
	r := newRig(t, Config{})
	offsets := func(topic string) map[int]Offset {
		got, err := r.Offsets(t.Context(), topic)
		r.must(err)
		return got
	}
	want := map[int]Offset{}
	for partition := range 4 {
		want[partition] = OffsetAfter(9, []byte{byte(partition)})
		_, err := r.Ingest(t.Context(), nil, Position{"a", map[int]Offset{partition: want[partition]}})
		r.must(err)
	}
	r.restart()
	equal(t, "saved", offsets("a"), want)
	equal(t, "another message at that offset is the same", OffsetAfter(9, []byte("new")) == want[0], false)
	equal(t, "another topic", len(offsets("b")), 0)
	r.must(r.ForgetOffsets(t.Context(), "a"))
	equal(t, "forgotten", len(offsets("a")), 0)
}
