package ipcguard

import (
	"encoding/binary"

	flatbuffers "github.com/google/flatbuffers/go"
)

// forge builds headers that no Arrow writer would.
type forge struct{ *flatbuffers.Builder }

type reference = flatbuffers.UOffsetT

// slots maps a table's slots to references, or to integers of the right width.
type slots map[int]any

func newForge() forge { return forge{flatbuffers.NewBuilder(0)} }

func (f forge) table(values slots) reference {
	const mostSlots = 8
	f.StartObject(mostSlots)
	for slot := range mostSlots {
		switch value := values[slot].(type) {
		case reference:
			f.PrependUOffsetT(value)
		case int8:
			f.PrependInt8(value)
		case int16:
			f.PrependInt16(value)
		case int32:
			f.PrependInt32(value)
		case int64:
			f.PrependInt64(value)
		default:
			continue
		}
		f.Slot(slot)
	}
	return f.EndObject()
}

func (f forge) tables(elements ...reference) reference {
	f.StartVector(4, len(elements), 4)
	for i := len(elements) - 1; i >= 0; i-- {
		f.PrependUOffsetT(elements[i])
	}
	return f.EndVector(len(elements))
}

// longs makes a vector that claims count elements, whatever it holds.
func (f forge) longs(count int, values ...int64) reference {
	f.StartVector(8, len(values), 8)
	for i := len(values) - 1; i >= 0; i-- {
		f.PrependInt64(values[i])
	}
	return f.EndVector(count)
}

func (f forge) field(code int8, parameters slots, children ...reference) reference {
	return f.table(slots{
		fieldName: f.CreateString("c"), fieldTypeCode: code, fieldType: f.table(parameters), fieldChildren: f.tables(children...),
	})
}

func (f forge) message(kind int8, header slots, body []byte) rawMessage {
	f.Finish(f.table(slots{
		messageVersion: int16(versionV5), messageKind: kind, messageHeader: f.table(header), messageBodyLength: int64(len(body)),
	}))
	return rawMessage{header: f.FinishedBytes(), body: body}
}

func (f forge) schema(fields ...reference) rawMessage {
	return f.message(kindSchema, slots{schemaFields: f.tables(fields...)}, nil)
}

// forgedBatch describes a batch by its nodes, as pairs of length and null count, and its buffers.
type forgedBatch struct {
	nodes    []int64
	buffers  [][]byte
	variadic []int64
	// spans, as pairs of offset and length, replaces where the buffers really are.
	spans []int64
	// compression is the BodyCompression table, if there is one.
	compression slots
}

func (b forgedBatch) message() rawMessage {
	var body []byte
	var spans []int64
	for _, buffer := range b.buffers {
		spans = append(spans, int64(len(body)), int64(len(buffer)))
		body = append(append(body, buffer...), make([]byte, -len(buffer)&7)...)
	}
	if b.spans != nil {
		spans = b.spans
	}
	f := newForge()
	header := slots{
		batchLength:         b.nodes[0],
		batchNodes:          f.longs(len(b.nodes)/2, b.nodes...),
		batchBuffers:        f.longs(len(spans)/2, spans...),
		batchVariadicCounts: f.longs(len(b.variadic), b.variadic...),
	}
	if b.compression != nil {
		header[batchCompression] = f.table(b.compression)
	}
	return f.message(kindBatch, header, body)
}

func packed[T int32 | int64](values ...T) []byte {
	encoded, _ := binary.Append(nil, binary.LittleEndian, values)
	return encoded
}
