package flightserver

import (
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/lance-flight/lance-flight/actions"
)

const heavyRequestBytes = 4 << 20

// sendBatches answers a DoGet with the stream, and closes it.
func (c *call) sendBatches(stream actions.Stream) error {
	defer stream.Close()
	defer c.awaitDelivery()

	d := download{call: c, schema: stream.Schema(), schemaPending: true}
	d.hasDictionaries = holdsDictionary(d.schema.Fields())
	if c.request.Held() > heavyRequestBytes { // It has paid for the schema too.
		if err := d.sendSchema(); err != nil {
			return err
		}
		c.awaitDelivery()
	}
	c.request.Keep(c.planBytes)
	if err := d.flushUnderPressure(); err != nil {
		return err
	}
	if err := stream.Each(d.sendBatch); err != nil {
		return err
	}
	return d.sendSchema()
}

// download turns batches into FlightData messages that point at the batches' own buffers.
type download struct {
	call   *call
	schema *arrow.Schema
	// While memory is plentiful the schema waits for the first batch, so that the two share a write.
	schemaPending   bool
	hasDictionaries bool
	// parts is the message being put together: its protobuf framing and header, then its body.
	parts [][]byte
}

func (d *download) sendSchema() error {
	if !d.schemaPending {
		return nil
	}
	d.schemaPending = false
	message, ok := d.call.server.schemas.Get(d.schema)
	if !ok {
		message = encodeSchema(d.schema)
		d.call.server.schemas.Put(d.schema, message)
	}
	return d.call.send([][]byte{message}, nil)
}

// schemaMessage is the FlightData that starts a download. Reads of one snapshot
// share their schema, and encoding it would be a tenth of the work of a small one.
type schemaMessage []byte

const schemaCacheBytes = 1 << 20

// MemorySize also counts the schema that the cache keeps as its key.
func (m schemaMessage) MemorySize() int64 { return 4 * int64(len(m)) }

func encodeSchema(schema *arrow.Schema) schemaMessage {
	payload := ipc.GetSchemaPayload(schema, memory.DefaultAllocator)
	defer payload.Release()
	header := payload.Meta()
	defer header.Release()
	return protowire.AppendBytes(protowire.AppendTag(nil, fieldHeader, protowire.BytesType), header.Bytes())
}

// flushUnderPressure precedes each batch. With memory in demand the batch may be long in coming, and a client cannot
// open the stream without its schema. A client that stalls should also pin one batch, not two.
func (d *download) flushUnderPressure() error {
	if pool := d.call.server.config.Budget; pool.Used() <= pool.Limit()/8 {
		return nil
	}
	err := d.sendSchema()
	d.call.awaitDelivery()
	return err
}

func (d *download) sendBatch(batch arrow.RecordBatch) error {
	send := d.sendPlain
	if d.hasDictionaries {
		send = d.sendWithDictionaries
	}
	if err := send(batch); err != nil {
		return err
	}
	return d.flushUnderPressure()
}

func (d *download) sendPlain(batch arrow.RecordBatch) error {
	payload, err := ipc.GetRecordBatchPayload(batch)
	if err != nil {
		return err
	}
	defer payload.Release()
	if err := d.sendSchema(); err != nil {
		return err
	}
	return d.sendPayload(payload, batch)
}

// sendWithDictionaries sends every batch's dictionaries anew. A lasting
// ipc.Writer would skip one that is only approximately equal to the last.
func (d *download) sendWithDictionaries(batch arrow.RecordBatch) error {
	if err := d.sendSchema(); err != nil {
		return err
	}
	writer := ipc.NewWriterWithPayloadWriter(&afterSchema{download: d, batch: batch})
	return errors.Join(writer.Write(batch), writer.Close())
}

// afterSchema sends what an ipc.Writer produces for one batch, except the schema that it starts with.
type afterSchema struct {
	download  *download
	batch     arrow.RecordBatch
	sawSchema bool
}

func (*afterSchema) Start() error { return nil }
func (*afterSchema) Close() error { return nil }

func (w *afterSchema) WritePayload(payload ipc.Payload) error {
	if !w.sawSchema {
		w.sawSchema = true
		return nil
	}
	return w.download.sendPayload(payload, w.batch)
}

func holdsDictionary(fields []arrow.Field) bool {
	return slices.ContainsFunc(fields, func(field arrow.Field) bool {
		dataType := field.Type
		if extension, ok := dataType.(arrow.ExtensionType); ok {
			dataType = extension.StorageType()
		}
		nested, ok := dataType.(arrow.NestedType)
		return dataType.ID() == arrow.DICTIONARY || ok && holdsDictionary(nested.Fields())
	})
}

// sendPayload sends a payload whose buffers belong to the batch or to the garbage collector.
func (d *download) sendPayload(payload ipc.Payload, batch arrow.RecordBatch) error {
	const usualParts = 16
	d.parts = append(slices.Grow(d.parts[:0], usualParts), nil)
	defer func() { clear(d.parts) }()
	if err := payload.SerializeBody(d); err != nil {
		return err
	}
	header := payload.Meta()
	defer header.Release()
	bodySize := 0
	for _, part := range d.parts {
		bodySize += len(part)
	}
	d.parts[0] = frameBody(header.Bytes(), bodySize)
	return d.call.send(d.parts, batch)
}

// Write collects a body's buffers without copying them.
func (d *download) Write(buffer []byte) (int, error) {
	d.parts = append(d.parts, buffer)
	return len(buffer), nil
}

// frameBody returns all of a FlightData message that comes before its body's
// bytes. It pads the header so that the body is aligned within the message,
// where clients use it in place.
func frameBody(header []byte, bodySize int) []byte {
	const alignment = 64
	frameSize := func(headerSize int) int {
		return protowire.SizeTag(fieldHeader) + protowire.SizeBytes(headerSize) +
			protowire.SizeTag(fieldBody) + protowire.SizeVarint(uint64(bodySize))
	}
	padded := len(header)
	for frameSize(padded)%alignment != 0 {
		padded++
	}
	frame := protowire.AppendTag(make([]byte, 0, frameSize(padded)), fieldHeader, protowire.BytesType)
	frame = protowire.AppendVarint(frame, uint64(padded))
	frame = append(frame, header...)
	frame = frame[:len(frame)+padded-len(header)]
	frame = protowire.AppendTag(frame, fieldBody, protowire.BytesType)
	return protowire.AppendVarint(frame, uint64(bodySize))
}
