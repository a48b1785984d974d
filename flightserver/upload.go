package flightserver

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/ipcguard"
	"github.com/lance-flight/lance-flight/wire"
)

// The fields of a FlightData message.
const fieldDescriptor, fieldHeader, fieldBody protowire.Number = 1, 2, 1000

// upload is the incoming half of a DoPut. A message's body is paid for before
// it is received, and is copied once, into the buffer that its arrays will use.
type upload struct {
	call       *call
	account    *budget.Account
	descriptor *flight.FlightDescriptor
	// first is the message that brought the descriptor, until Next hands it on.
	first *flightData
	// paid is what the last message's descriptor and header cost.
	paid int64
}

type flightData struct {
	descriptor, header []byte
	body               *memory.Buffer
}

// openUpload reads a put's first message. The caller closes the upload.
func (c *call) openUpload() (*upload, error) {
	if !c.server.puts.TryAcquire(c.ctx) {
		return nil, errAtLimit(wire.MaxConcurrentPuts, "puts")
	}
	u := &upload{call: c, account: c.server.config.Budget.NewAccount(c.ctx), descriptor: new(flight.FlightDescriptor)}
	if err := u.readDescriptor(); err != nil {
		u.close()
		return nil, err
	}
	return u, nil
}

func (u *upload) readDescriptor() (err error) {
	if u.first, err = u.receive(); errors.Is(err, io.EOF) {
		return wire.Errorf(wire.BadRequest, "the put sent no messages")
	} else if err != nil {
		return err
	}
	if len(u.first.descriptor) == 0 {
		return wire.Errorf(wire.BadRequest, "the put's first message has no descriptor")
	}
	if err := proto.Unmarshal(u.first.descriptor, u.descriptor); err != nil {
		return wire.Errorf(wire.BadRequest, "the put's descriptor is not valid protobuf: %v", err)
	}
	return nil
}

func (u *upload) close() {
	if u.first != nil {
		u.first.body.Release()
	}
	u.account.Close()
	u.call.server.puts.Release(u.call.ctx)
}

// uploadBatches lets whoever consumes the batches pay from the account that
// holds them. The budget can untangle one account's waiting, but not two's.
type uploadBatches struct {
	*ipcguard.Reader
	account *budget.Account
}

func (b uploadBatches) Account() *budget.Account { return b.account }

// batches waits for the schema. The caller releases the reader.
func (u *upload) batches() (uploadBatches, error) {
	reader, err := ipcguard.NewReader(u)
	return uploadBatches{Reader: reader, account: u.account}, err
}

// Next returns the next message's Arrow header and body.
func (u *upload) Next() (header []byte, body *memory.Buffer, err error) {
	data := u.first
	u.first = nil
	if data == nil {
		if data, err = u.receive(); err != nil {
			return nil, nil, err
		}
	}
	return data.header, data.body, nil
}

// Allocate waits for budget, and returns a pooled buffer that gives it back when released.
func (u *upload) Allocate(size int64) (*memory.Buffer, error) {
	buffer, err := u.account.NewBuffer(u.call.ctx, size)
	if err != nil {
		return nil, err
	}
	return memory.NewBufferWithAllocator(buffer.Bytes(), pooled{buffer: buffer}), nil
}

// pooled is the allocator of one buffer that is never resized, so only Free is ever called.
type pooled struct {
	memory.Allocator
	buffer *budget.Buffer
}

func (p pooled) Free([]byte) { p.buffer.Release() }

func (u *upload) receive() (*flightData, error) {
	if u.paid > 0 {
		u.account.Release(u.paid)
		u.paid = 0
	}
	m, err := u.call.nextMessage(wire.MaxMessageBytes)
	if err != nil {
		return nil, err
	}
	defer m.close()
	data := &flightData{body: memory.NewBufferBytes(nil)}
	for m.remaining() > 0 {
		if err := u.receiveField(m, data); err != nil {
			data.body.Release()
			return nil, err
		}
	}
	return data, nil
}

func (u *upload) receiveField(m *incoming, data *flightData) error {
	number, size, err := readFieldStart(m)
	if err != nil {
		return err
	}
	switch number {
	case fieldDescriptor:
		data.descriptor, err = u.receiveBytes(m, size, wire.MaxRequestBytes, "descriptor")
		return err
	case fieldHeader:
		data.header, err = u.receiveBytes(m, size, wire.MaxSchemaBytes, "Arrow header")
		return err
	case fieldBody:
		body, err := u.Allocate(size)
		if err != nil {
			return err
		}
		data.body.Release()
		data.body = body
		return m.fill(body.Bytes())
	}
	return m.skip(size)
}

// readFieldStart reads a protobuf field up to its contents. A field that cannot be one of FlightData's has number 0.
func readFieldStart(m *incoming) (number protowire.Number, size int64, err error) {
	tag, err := readVarint(m)
	if err != nil {
		return 0, 0, err
	}
	switch number, kind := protowire.DecodeTag(tag); {
	case number < protowire.MinValidNumber:
	case kind == protowire.VarintType:
		_, err := readVarint(m)
		return 0, 0, err
	case kind == protowire.Fixed32Type:
		return 0, 4, nil
	case kind == protowire.Fixed64Type:
		return 0, 8, nil
	case kind == protowire.BytesType:
		length, err := readVarint(m)
		if err != nil || length <= uint64(m.remaining()) {
			return number, int64(length), err
		}
	}
	return 0, 0, errNotFlightData
}

var errNotFlightData = wire.Errorf(wire.BadRequest, "a message of the put is not valid FlightData protobuf")

func readVarint(m *incoming) (uint64, error) {
	value, err := binary.ReadUvarint(m)
	if err != nil && wire.ReasonOf(err) == "" && m.call.ctx.Err() == nil {
		return 0, errNotFlightData
	}
	return value, err
}

func (u *upload) receiveBytes(m *incoming, size, limit int64, what string) ([]byte, error) {
	if size > limit {
		return nil, wire.Errorf(wire.TooLarge, "a message's %s of %d bytes passes the limit of %d", what, size, limit)
	}
	if size > smallRequestBytes {
		if err := u.account.Acquire(u.call.ctx, size); err != nil {
			return nil, err
		}
		u.paid += size
	}
	bytes := make([]byte, size)
	return bytes, m.fill(bytes)
}
