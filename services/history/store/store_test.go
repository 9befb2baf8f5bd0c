package store

import (
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/internal/usage"
)

var writeSample = flag.Bool("write-sample", false, "write the sample of a new format version")

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestOneWriterAndManyReaders(t *testing.T) {
	r := newRig(t, Config{})
	_, err := Open(r.dir, Config{})
	is(t, err, ErrLocked)
	reader, err := OpenReadOnly(r.dir)
	r.must(err)
	defer reader.Close()
	_, err = reader.Ingest(t.Context(), nil, Position{})
	equal(t, "a reader may write", err == nil, false)

	// Whatever stage maintenance is at, a reader sees each committed hour once.
	var g errgroup.Group
	for i := range int64(60) {
		r.ingest(eats("us/a", t0+i*hour, 1))
		g.Go(func() error { return r.Maintain(t.Context(), at(r.now)) })
		var offered uint64
		for row, err := range reader.Export(t.Context(), "maps", time.Time{}, time.Time{}) {
			r.must(err)
			offered += row.Offered
		}
		equal(t, "offered", offered, uint64(i+1))
	}
	r.must(g.Wait())
}

func TestExportKeepsToItsRange(t *testing.T) {
	r := newRig(t, Config{})
	r.ingest(eats("us/a", t0, 1), eats("us/a", t0+1, 2), eats("us/a", t0+2, 3))
	var offered []uint64
	for row, err := range r.Export(t.Context(), "maps", at(t0+1), at(t0+2)) {
		r.must(err)
		offered = append(offered, row.Offered)
	}
	for row := range r.Export(t.Context(), "maps", at(t0), time.Time{}) {
		offered = append(offered, row.Offered)
		break
	}
	equal(t, "offered", offered, []uint64{2, 1})
}

func TestACrashLosesNothingCommitted(t *testing.T) {
	r := newRig(t, Config{})
	r.ingest(eats("us/a", t0, 5))
	crashed := filepath.Join(t.TempDir(), "odd name?#%")
	r.must(r.write(t.Context(), func(t *tx) error {
		r.must(t.deleteSlot(period{"maps", t0}))
		return os.CopyFS(crashed, os.DirFS(r.dir))
	}))
	r.dir = crashed
	r.restart()
	equal(t, "offered", r.export("maps")[0].Offered, 5)
}

func TestAFullDiskLosesNothingCommitted(t *testing.T) {
	r := newRig(t, Config{})
	r.ingest(eats("us/a", t0, 5))
	_, err := r.writer.Exec(`PRAGMA max_page_count = 1`) // as many as there are
	r.must(err)
	records := append(newFleet(10, 500, 1).second(t0), eats("us/a", t0, 9))
	position := Position{"a", map[int]Offset{0: {Next: 1}}}
	_, err = r.Ingest(t.Context(), records, position)
	is(t, err, ErrFull)
	equal(t, "offered", r.export("maps")[0].Offered, 5)
	equal(t, "offsets", r.count("offsets"), 0)

	_, err = r.writer.Exec(`PRAGMA max_page_count = 100000`)
	r.must(err)
	_, err = r.Ingest(t.Context(), records, position)
	r.must(err)
	equal(t, "offered once there is room", r.export("maps")[0].Offered, 9)
}

func TestFilesThatCannotBeOpened(t *testing.T) {
	_, err := OpenReadOnly(t.TempDir())
	is(t, err, ErrNoStore)

	r := newRig(t, Config{})
	r.must(r.Close())
	good, err := os.ReadFile(r.path)
	r.must(err)
	with := func(offset int) []byte {
		file := bytes.Clone(good)
		file[offset]++
		return file
	}
	const versionAt, applicationAt = 63, 71 // in SQLite's header
	for _, c := range []struct {
		file []byte
		want error
	}{
		{with(versionAt), ErrNewer},
		{with(applicationAt), ErrCorrupt},
		{good[:len(good)/2], ErrCorrupt},
		{bytes.Repeat([]byte("not a database"), 100), ErrCorrupt},
	} {
		r.must(os.WriteFile(r.path, c.file, 0o600))
		_, err = Open(r.dir, Config{})
		is(t, err, c.want)
		_, err = OpenReadOnly(r.dir)
		is(t, err, c.want)
		after, err := os.ReadFile(r.path)
		r.must(err)
		equal(t, "untouched", bytes.Equal(after, c.file), true)
	}
}

// fillSample puts something at every stage.
func (r *rig) fillSample() {
	drops := eats("eu/a", t0+1, 6)
	drops.Services[0].Buckets[0].Dropped, drops.Services[0].Buckets[0].ShadowDropped = 2, 1
	r.ingest(eats("us/a", t0+1, 5), drops, eats("us/a", t0+2*day, 7), eats("us/a", t0+3*day, 8))
	r.pass("us/a", t0+3*day)
	r.pass("eu/a", t0+3*day)
	r.maintain()
	r.ingest(eats("us/a", t0+4*day, 9))
	r.imports(trace("rides", t0-day, 1800, 900))
}

func TestDamagedDataIsNeverReadAsTraffic(t *testing.T) {
	for _, damage := range []string{
		`UPDATE parts SET data = unhex('02' || substr(hex(data), 3))`,
		`UPDATE points SET data = unhex('07' || substr(hex(data), 3))`,
		`UPDATE rollups SET heard = substr(heard, 2)`,
		`UPDATE imports SET data = x'00'`,
	} {
		r := newRig(t, Config{})
		r.fillSample()
		_, err := r.writer.Exec(damage)
		r.must(err)
		_, err = r.Read(t.Context(), usage.Query{Series: []usage.Series{wholeService}, From: at(t0 - day), To: at(t0 + 5*day), Step: time.Hour})
		is(t, err, ErrCorrupt)
	}
}

// openSample opens the sample of a version, which fill wrote.
func openSample(t *testing.T, version int, fill func(*rig)) *rig {
	sample := fmt.Sprintf("testdata/v%d.db.gz", version)
	r := newRig(t, Config{})
	if *writeSample && version == formatVersion {
		fill(r)
		r.restart()
		file, err := os.ReadFile(r.path)
		r.must(err)
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err = w.Write(file)
		r.must(errors.Join(err, w.Close()))
		r.must(os.WriteFile(sample, packed.Bytes(), 0o600))
	}
	packed, err := os.ReadFile(sample)
	r.must(err)
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	r.must(err)
	file, err := io.ReadAll(unpacker)
	r.must(err)
	r.dir = t.TempDir()
	r.must(os.WriteFile(filepath.Join(r.dir, fileName), file, 0o600))
	unmigrated, err := OpenReadOnly(r.dir)
	r.must(err)
	_, err = unmigrated.Rules(t.Context(), "maps", time.Time{}, time.Time{})
	r.must(errors.Join(err, unmigrated.Close()))
	r.restart()
	return r
}

func TestVersion1StaysReadable(t *testing.T) {
	r := openSample(t, 1, (*rig).fillSample)
	equal(t, "drops", r.export("maps")[1].Drops(), wire.Drops{{Dropped: 2, ShadowDropped: 1}})
	equal(t, "a closed second", r.ingest(eats("us/a", t0+1, 5)), Ingested{Closed: 1})
	equal(t, "points", r.points(wholeService, t0-day, t0+5*day, day), []usage.Point{
		{Time: t0 - day, Seconds: 1800, Offered: 900, Peak: 0.5, PeakTime: t0 - day, PeakIsMean: true},
		{Time: t0, Seconds: 1, Offered: 11, Dropped: 2, ShadowDropped: 1, Peak: 11, PeakTime: t0 + 1},
		{Time: t0 + 2*day, Seconds: 1, Offered: 7, Peak: 7, PeakTime: t0 + 2*day},
		{Time: t0 + 3*day, Seconds: 1, Offered: 8, Peak: 8, PeakTime: t0 + 3*day},
		{Time: t0 + 4*day, Seconds: 1, Offered: 9, Peak: 9, PeakTime: t0 + 4*day},
	})
}
