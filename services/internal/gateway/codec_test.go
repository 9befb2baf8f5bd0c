package gateway

import (
	"bytes"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema"
)

func TestAValueThatIsNotUTF8IsNamedAsInTheProxy(t *testing.T) {
	const sent, standIn = "é\xff\xfex", "é??x"
	message, err := proto.Marshal(&rls.RateLimitRequest{Domain: "maps", HitsAddend: 300, Descriptors: []*common.RateLimitDescriptor{
		{Entries: []*common.RateLimitDescriptor_Entry{{Key: "caller", Value: standIn}}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	message = bytes.Replace(message, []byte(standIn), []byte(sent), 1)
	codec, req := lenientCodec{encoding.GetCodecV2("proto")}, new(rls.RateLimitRequest)
	if err := codec.Unmarshal(mem.BufferSlice{mem.SliceBuffer(message)}, req); err != nil {
		t.Fatal(err)
	}
	got := schema.Bucket{Caller: req.GetDescriptors()[0].GetEntries()[0].GetValue()}.Clean()
	if want := (schema.Bucket{Caller: sent}).Clean(); got != want || req.GetHitsAddend() != 300 {
		t.Errorf("got %v, want the caller %q and 300 hits", req, want.Caller)
	}
	if err := codec.Unmarshal(mem.BufferSlice{mem.SliceBuffer(message[:len(message)-5])}, req); err == nil {
		t.Error("a message that was cut short was read")
	}
}
