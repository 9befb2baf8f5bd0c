package console

import (
	"net/http"
	"testing"
	"time"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/polltest"
	"github.com/grl/grl/streams/rulestore"
)

func TestChangesHaveThePreviewAndWarningsOfTheCommand(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Access: withToken(t)})
	go func() {
		for seq, start := uint64(1), time.Now(); t.Context().Err() == nil; seq++ {
			_ = bus.Totals.Publish(r.nc, &wire.Totals{
				Version: wire.Version, Stamp: &wire.Stamp{Source: "a", Seq: seq, UptimeMs: time.Since(start).Milliseconds()},
				Zone: "us/a", Service: "maps", Shards: ^uint64(0), Clients: 1, Buckets: []*wire.BucketTotal{{Caller: "eats", Procedure: "/eta", Rate: 116}},
			})
			time.Sleep(100 * time.Millisecond)
		}
	}()
	polltest.Until(t, "traffic", func() bool { return len(r.view.Services()) == 1 })

	const preview = "/api/preview/throttle?service=maps&limit=6000/min&for=1w&caller="
	r.want(http.StatusOK, `of 116/s offered now, the rules drop 0/s before this change and 16/s (14%) after it.","warnings":[]`, preview+"+eats", "")
	r.want(http.StatusOK, "No current traffic matches throttle-east-", preview+"east", "")
	r.want(http.StatusOK, `"rules":[]`, "/api/service?service=maps", "")

	r.want(http.StatusOK, "should drop 111/s, but no controller was heard", "/api/throttle", throttleEats, bearer)
	r.want(http.StatusOK, "by dana (console): retry storm", preview+"eats", "")
	name := rulestore.Throttle{Caller: "eats"}.Name()
	r.want(http.StatusOK, "drop 111/s before this change and 0/s", "/api/preview/lift?service=maps&rule="+name, "")
	r.want(http.StatusOK, `"throttled":true`, "/api/service?service=maps", "")
}
