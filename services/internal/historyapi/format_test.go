package historyapi

import (
	"context"
	"encoding/hex"
	"strconv"
	"testing"
	"time"

	"github.com/grl/grl/services/internal/usage"
)

const readRequestV1 = `{"series":[{"service":"maps","caller":"7","procedure":"/geocode","place":"us/a"}],` +
	`"from":"1970-01-01T00:01:00Z","to":"1970-01-01T00:02:00Z","step":60000000000}`

// Subjects, headers and bodies are spelt out, as a client of another release has them.
func TestVersion1(t *testing.T) {
	nc := serve(t, short{})
	packed, _ := hex.DecodeString("010101" + "037801430700")
	for _, c := range []struct{ subject, request, answer string }{
		{"grl.history.v1.services", "", `[{"name":"maps.v1 \u003e","first":"2030-01-01T00:00:00Z","latest":"2030-01-01T01:00:00Z"}]`},
		{"grl.history.v1.list", `{"service":"maps","from":"2030-01-01T00:00:00Z","to":"2030-01-01T00:00:01Z"}`,
			`[{"service":"maps","caller":"0","procedure":"/geocode","place":"us/a"}]`},
		{"grl.history.v1.read", readRequestV1, string(packed)},
	} {
		reply, err := nc.Request(c.subject, []byte(c.request), patience)
		if err != nil {
			t.Fatal(err)
		}
		if h := reply.Header; string(reply.Data) != c.answer || h.Get("Grl-Offset") != "0" || h.Get("Grl-Size") != strconv.Itoa(len(c.answer)) {
			t.Errorf("%s: got %q with %v, want %q", c.subject, reply.Data, h, c.answer)
		}
	}
}

// short is invented with names that fit a line.
type short struct{ invented }

func (h short) List(ctx context.Context, service string, from, to time.Time) ([]usage.Series, error) {
	list, err := h.invented.List(ctx, service, from, to)
	for i := range list {
		list[i].Procedure = "/geocode"
	}
	return list, err
}
