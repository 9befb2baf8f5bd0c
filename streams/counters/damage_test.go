package counters

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/natstest"
)

func TestCountingGoesOnAfterDamage(t *testing.T) {
	t.Parallel()
	start, _ := schema.Year.Around(time.Now())
	increments := make([]Increment, 20)
	for i := range increments {
		increments[i] = Increment{Counter: wire.Counter{Key: wire.QuotaKey{byte(i)}, Window: schema.Year, Start: start.Unix()}, By: 1}
	}
	for name, damage := range map[string]func([]byte) []byte{
		"a bit":       func(data []byte) []byte { data[len(data)/2-12] ^= 0x10; return data },
		"a length":    func(data []byte) []byte { data[1] ^= 0x10; return data },
		"cut in half": func(data []byte) []byte { return data[:len(data)/2+7] },
	} {
		for _, end := range []string{"stop", "kill"} {
			t.Run(name+" after a "+end, func(t *testing.T) {
				t.Parallel()
				must := func(err error) {
					t.Helper()
					if err != nil {
						t.Fatal(err)
					}
				}
				server := natstest.Start(t)
				count := func() []Sum {
					nc, err := nats.Connect(server.URL())
					must(err)
					defer nc.Close()
					store, err := New(nc, Config{})
					must(err)
					return store.Add(t.Context(), increments)
				}
				must(count()[0].Err)
				server.Stop()
				dir := filepath.Join(server.StreamDir("GRL_QUOTA_YEAR"), "msgs")
				data, err := os.ReadFile(filepath.Join(dir, "1.blk"))
				must(err)
				must(os.WriteFile(filepath.Join(dir, "1.blk"), damage(data), 0o600))
				if end == "kill" {
					must(os.RemoveAll(filepath.Join(dir, "index.db")))
				}
				server.Restart()
				// A count is kept or starts afresh, and goes up from there.
				first, second := count(), count()
				for i, sum := range first {
					if sum.Err != nil || sum.Value < 1 || sum.Value > 2 || second[i].Value != sum.Value+1 {
						t.Errorf("counter %d is %+v, and then %+v", i, sum, second[i])
					}
				}
			})
		}
	}
}
