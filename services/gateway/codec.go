package gateway

import (
	"unicode/utf8"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// A lenientCodec also reads descriptors whose values are not UTF-8. Envoy copies
// headers into them as they are and admits a request that gets an error, so one
// stray byte would take a request past every rule.
type lenientCodec struct{ encoding.CodecV2 }

func (c lenientCodec) Unmarshal(data mem.BufferSlice, message any) error {
	err := c.CodecV2.Unmarshal(data, message)
	req, ok := message.(*rls.RateLimitRequest)
	if err == nil || !ok {
		return err
	}
	const descriptors, entries, value = 2, 1, 2
	mended := data.Materialize()
	mendText(mended, descriptors, entries, value)
	return proto.Unmarshal(mended, req)
}

// mendText overwrites the stray bytes of the strings at a path of field numbers.
// It uses a control character, which is counted under the same name as they are.
func mendText(b []byte, path ...protowire.Number) {
	for len(path) == 0 && len(b) > 0 {
		r, size := utf8.DecodeRune(b)
		if r == utf8.RuneError && size == 1 {
			b[0] = '\x1a'
		}
		b = b[size:]
	}
	for len(b) > 0 {
		number, kind, size := protowire.ConsumeField(b)
		if size < 0 {
			return
		}
		if number == path[0] && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(b)
			inner, _ := protowire.ConsumeBytes(b[tag:])
			mendText(inner, path[1:]...)
		}
		b = b[size:]
	}
}
