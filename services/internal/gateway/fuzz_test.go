package gateway

import (
	"bytes"
	"testing"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema"
)

func FuzzLenientCodec(f *testing.F) {
	message := must(proto.Marshal(request("caller=eats procedure=/geocode", "plan=free")))
	f.Add(message, "é\xff\xfe")
	f.Add(bytes.Replace(message, []byte("eats"), []byte("e\xe4ts"), 1), "")
	codec := lenientCodec{encoding.GetCodecV2("proto")}
	decode := func(data []byte) (*rls.RateLimitRequest, error) {
		req := new(rls.RateLimitRequest)
		return req, codec.Unmarshal(mem.BufferSlice{mem.SliceBuffer(data)}, req)
	}
	f.Fuzz(func(t *testing.T, data []byte, header string) {
		got, err := decode(data)
		if want := new(rls.RateLimitRequest); proto.Unmarshal(data, want) == nil && (err != nil || !proto.Equal(got, want)) {
			t.Errorf("a valid message is read as %v, %v, want %v", got, err, want)
		}

		// Any bytes in a header must get a decision, under the proxy's name for them.
		standIn := bytes.Repeat([]byte{'?'}, len(header))
		sent := must(proto.Marshal(request("caller=" + string(standIn))))
		copy(sent[len(sent)-len(header):], header)
		if got, err = decode(sent); err != nil {
			t.Fatalf("the header %q is refused: %v", header, err)
		}
		name := func(caller string) string { return schema.Bucket{Caller: caller}.Clean().Caller }
		if caller := got.GetDescriptors()[0].GetEntries()[0].GetValue(); name(caller) != name(header) {
			t.Errorf("the header %q is named %q, and in the proxy %q", header, name(caller), name(header))
		}
	})
}
