package flightserver

import (
	"math"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lance-flight/lance-flight/wire"
)

// codec hands gRPC an outgoing message's bytes where they already are, and leaves all else to protobuf.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(protocodec.Name)} }

func (c codec) Marshal(value any) (mem.BufferSlice, error) {
	if m, ok := value.(*outgoing); ok {
		return m.buffers, nil
	}
	return c.CodecV2.Marshal(value)
}

// outgoing is an encoded message whose bytes gRPC borrows until they are on the wire.
type outgoing struct {
	buffers mem.BufferSlice
	size    int64
	traffic *traffic
	// batch owns the bytes, unless the garbage collector does.
	batch arrow.RecordBatch
	loans atomic.Int64
}

// loan is a piece of an outgoing message. gRPC frees each once it is written,
// which shows that a slow client is still reading a large message.
type loan struct {
	mem.SliceBuffer
	message *outgoing
}

func (l *loan) Ref() { l.message.loans.Add(1) }

func (l *loan) Free() {
	m := l.message
	m.traffic.progress.Add(1)
	if m.loans.Add(-1) > 0 {
		return
	}
	if m.batch != nil {
		m.batch.Release()
	}
	m.traffic.unsent.Add(-m.size)
	select {
	case m.traffic.freed <- struct{}{}:
	default:
	}
}

// send queues the parts, end to end, as one message, and keeps the batch until gRPC has written them.
//
// When a connection dies gRPC frees nothing, and after a cancel it may still be
// reading. So the batch is released only by gRPC's word, and otherwise left to
// the garbage collector; its budget goes back when its stream is closed.
func (c *call) send(parts [][]byte, batch arrow.RecordBatch) error {
	m := &outgoing{traffic: c.traffic, batch: batch}
	count := 0
	for _, part := range parts {
		m.size += int64(len(part))
		count += len(part)/pieceBytes + 1
	}
	if m.size > math.MaxInt32-smallRequestBytes {
		return wire.Errorf(wire.TooLarge, "an answer of %d bytes does not fit one message; ask for less", m.size)
	}
	loans := make([]loan, 0, count)
	m.buffers = make(mem.BufferSlice, 0, count)
	for _, part := range parts {
		for len(part) > 0 {
			size := min(len(part), pieceBytes)
			loans = append(loans, loan{SliceBuffer: part[:size], message: m})
			m.buffers = append(m.buffers, &loans[len(loans)-1])
			part = part[size:]
		}
	}
	if batch != nil {
		batch.Retain()
	}
	m.loans.Store(int64(len(loans)))
	c.traffic.unsent.Add(m.size)
	c.server.metrics.sent.Add(float64(m.size))
	return c.ServerStream.SendMsg(m)
}

// SendMsg sends a protobuf message under the same watch as a batch.
func (c *call) SendMsg(message any) error {
	parts, err := encodeInParts(message.(proto.Message))
	if err != nil {
		return err
	}
	return c.send(parts, nil)
}

// encodeInParts does not copy the bytes of a large message, such as the tickets of a FlightInfo.
func encodeInParts(message proto.Message) (parts [][]byte, err error) {
	rest := message
	if proto.Size(message) > pieceBytes {
		small := message.ProtoReflect().New()
		rest = small.Interface()
		for field, value := range message.ProtoReflect().Range {
			var nested []protoreflect.Value
			switch {
			case field.Kind() == protoreflect.BytesKind && !field.IsList():
				parts = appendField(parts, field.Number(), [][]byte{value.Bytes()})
			case field.Kind() != protoreflect.MessageKind || field.IsMap():
				small.Set(field, value)
			case field.IsList():
				for i := range value.List().Len() {
					nested = append(nested, value.List().Get(i))
				}
			default:
				nested = append(nested, value)
			}
			for _, inner := range nested {
				content, err := encodeInParts(inner.Message().Interface())
				if err != nil {
					return nil, err
				}
				parts = appendField(parts, field.Number(), content)
			}
		}
	}
	encoded, err := proto.Marshal(rest)
	return append(parts, encoded), err
}

// appendField adds a protobuf field whose bytes are the content, end to end.
func appendField(parts [][]byte, number protowire.Number, content [][]byte) [][]byte {
	var size uint64
	for _, part := range content {
		size += uint64(len(part))
	}
	frame := protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.BytesType), size)
	return append(append(parts, frame), content...)
}

// awaitDelivery keeps a call, and so its budget and its stall watch, alive
// while gRPC holds its bytes. It lets a small remainder go, so that a small
// answer and its trailers can leave in one write.
func (c *call) awaitDelivery() {
	const remainder = 64 << 10
	for c.traffic.unsent.Load() > remainder {
		select {
		case <-c.traffic.freed:
		case <-c.ctx.Done():
			return
		}
	}
}
