package archive

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

func maxBytes(t *testing.T, nc *nats.Conn) int64 {
	t.Helper()
	js, err := jetstream.New(nc)
	must(t, err)
	stream, err := js.Stream(t.Context(), Stream)
	must(t, err)
	return stream.CachedInfo().Config.MaxBytes
}

func TestTheStreamFitsItsVolumeOrAccount(t *testing.T) {
	t.Parallel()
	volume := func(mib int64) func(*testing.T) string {
		return func(t *testing.T) string {
			return natstest.StartWith(t, fmt.Sprintf("jetstream { max_file_store: %d }", mib<<20)).URL()
		}
	}
	for name, c := range map[string]struct {
		start   func(*testing.T) string
		wantMiB int64
	}{
		"a volume of 1 GiB":     {volume(768), 128},
		"just room for 1 GiB":   {volume(1100), 256},
		"a large volume":        {volume(100 << 10), 1024},
		"an account of 256 MiB": {func(t *testing.T) string { return natstest.StartHosted(t, 256<<20) }, 64},
	} {
		for _, readerFirst := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, reader first %t", name, readerFirst), func(t *testing.T) {
				t.Parallel()
				nc, err := bus.Connect(c.start(t), t.Name(), quiet)
				must(t, err)
				t.Cleanup(nc.Close)
				if readerFirst {
					drain(t, newReader(t, nc))
				}
				for range 2 {
					publish(t, nc, Limits{}, 3, 10)
					if size, read := maxBytes(t, nc)>>20, drain(t, newReader(t, nc)); size != c.wantMiB || read != 3 {
						t.Errorf("it has %d MiB, want %d; read %d records of 3", size, c.wantMiB, read)
					}
				}
				publish(t, nc, Limits{MaxBytes: 200 << 20}, 1, 10)
				if publish(t, nc, Limits{}, 1, 10); maxBytes(t, nc) != 200<<20 {
					t.Errorf("an operator's size became %d", maxBytes(t, nc))
				}
			})
		}
	}
}

func TestReadersGoOnPastDamage(t *testing.T) {
	t.Parallel()
	flip := func(data []byte) []byte {
		data[bytes.Index(data[len(data)/2:], []byte("sss"))+len(data)/2] ^= 1
		return data
	}
	for name, damage := range map[string]func([]byte) []byte{"a bit": flip, "cut in half": func(data []byte) []byte { return data[:len(data)/2] }} {
		for _, killed := range []bool{false, true} {
			for _, wasRead := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s, killed %t, read %t", name, killed, wasRead), func(t *testing.T) {
					t.Parallel()
					server := natstest.Start(t)
					nc := connect(t, server)
					r := newReader(t, nc)
					drain(t, r)
					if publish(t, nc, Limits{}, 10, 100); wasRead {
						drain(t, r)
						must(t, nc.Flush())
					}
					server.Stop()
					block := filepath.Join(server.StreamDir(Stream), "msgs", "1.blk")
					data, err := os.ReadFile(block)
					must(t, err)
					must(t, os.WriteFile(block, damage(data), 0o600))
					if killed {
						must(t, os.Remove(filepath.Join(filepath.Dir(block), "index.db")))
					}
					server.Restart()

					nc = connect(t, server)
					r = newReader(t, nc)
					publish(t, nc, Limits{}, 3, 7)
					var fresh atomic.Int64
					var reading sync.WaitGroup
					t.Cleanup(reading.Wait)
					reading.Go(func() {
						_ = r.Run(t.Context(), func(_ context.Context, batch []Message) error {
							for _, m := range batch {
								if len(m.Value) < 100 {
									fresh.Add(1)
								}
							}
							return nil
						})
					})
					polltest.Within(t, 10*time.Second, func() error {
						if fresh.Load() < 3 {
							return fmt.Errorf("read %d of the 3 records that came after the damage", fresh.Load())
						}
						return nil
					})
					if name == "a bit" && !killed && !wasRead && r.Loss(time.Hour) == nil {
						t.Error("the damaged record is not reported as lost")
					}
				})
			}
		}
	}
}

func TestAnArchiveThatCannotBeWrittenIsNamed(t *testing.T) {
	t.Parallel()
	p, err := NewPublisher(connect(t, natstest.StartWith(t, "jetstream { max_file_store: 1MB }")), Limits{}, quiet)
	must(t, err)
	p.Add(&wire.Record{Zone: "us/a", Shards: wire.AllShards})
	go p.Run(t.Context())
	polltest.Until(t, "the trouble", func() bool { return strings.Contains(fmt.Sprint(p.Trouble()), "has no room for a stream") })
}
