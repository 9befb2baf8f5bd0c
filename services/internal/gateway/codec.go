package gateway

import (
	"unicode/utf8"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A lenientCodec reads messages whose strings are not UTF-8. Envoy copies a
// header into a descriptor byte for byte, and admits a request whose check
// fails, so one Latin-1 letter would otherwise evade every rule.
type lenientCodec struct{ encoding.CodecV2 }

func (c lenientCodec) Unmarshal(data mem.BufferSlice, v any) error {
	err := c.CodecV2.Unmarshal(data, v)
	message, isProto := v.(proto.Message)
	if err == nil || !isProto {
		return err
	}
	mended := data.Materialize()
	mendMessage(mended, message.ProtoReflect().Descriptor())
	return proto.Unmarshal(mended, message)
}

// mendMessage mends the strings of an encoded message in place. It stops at any
// other fault, which the decoder then reports.
func mendMessage(data []byte, message protoreflect.MessageDescriptor) {
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return
		}
		if field := message.Fields().ByNumber(number); field != nil && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(data)
			value, _ := protowire.ConsumeBytes(data[tagSize:])
			if field.Kind() == protoreflect.StringKind {
				mendText(value)
			} else if field.Message() != nil {
				mendMessage(value, field.Message())
			}
		}
		data = data[size:]
	}
}

// mendText keeps the length, which is encoded around the text. It puts a control
// character for each bad byte, since Bucket.Clean makes U+FFFD of either.
func mendText(text []byte) {
	const substitute = 0x1A
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError && size == 1 {
			text[0] = substitute
		}
		text = text[size:]
	}
}
