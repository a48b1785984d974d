package flightserver

import (
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lance-flight/lance-flight/wire"
)

// transportStream is the part of grpc-go's stream that lies below RecvMsg.
// RecvMsg buffers a whole message before anyone learns its size. Here the size
// comes first, so a message can be refused, or wait for memory, while it is
// still the client's; and it then arrives in pieces, so it is never held twice.
type transportStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	WriteStatus(*status.Status) error
}

const (
	// pieceBytes is small enough to stay in a core's cache between arriving and being copied.
	pieceBytes = 256 << 10
	// smallRequestBytes is the most that a put or a handshake reads without asking for memory first.
	smallRequestBytes = 64 << 10
)

// incoming is a gRPC message that is still arriving.
type incoming struct {
	call      *call
	unfetched int64
	piece     mem.Reader
}

// nextMessage waits for the start of a message. It returns io.EOF once the client has sent all of them.
func (c *call) nextMessage(limit int64) (*incoming, error) {
	var prefix [5]byte
	c.traffic.receiving.Store(awaitingMessage)
	err := c.transport.ReadMessageHeader(prefix[:])
	c.heardFromClient()
	if errors.Is(err, io.EOF) {
		return nil, io.EOF
	}
	if err != nil {
		return nil, receiveFailure(err)
	}
	size := int64(binary.BigEndian.Uint32(prefix[1:]))
	switch {
	case prefix[0] != 0:
		return nil, wire.Errorf(wire.Unsupported, "gRPC compression is not accepted; use Arrow's LZ4 or zstd instead")
	case size > limit && c.method == "DoPut":
		return nil, wire.Errorf(wire.TooLarge, "a message of %d bytes passes the limit of %d; send smaller batches, and larger blobs with put_blob", size, limit)
	case size > limit:
		return nil, wire.Errorf(wire.TooLarge, "a request of %d bytes passes the limit of %d", size, limit)
	}
	return &incoming{call: c, unfetched: size}, nil
}

func (c *call) heardFromClient() {
	c.traffic.receiving.Store(notReceiving)
	c.traffic.progress.Add(1)
}

// receiveFailure never wraps io.EOF, which would pass for a stream that ended well.
func receiveFailure(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return wire.Errorf(wire.BadRequest, "the stream ended inside a message")
	}
	return err
}

func (m *incoming) remaining() int64 { return m.unfetched + int64(m.piece.Remaining()) }

func (m *incoming) close() { _ = m.piece.Close() }

// fetch makes sure that some of the wanted bytes are at hand.
func (m *incoming) fetch(wanted int64) error {
	if wanted > m.remaining() {
		return wire.Errorf(wire.BadRequest, "a protobuf field runs past the end of its message")
	}
	if m.piece.Remaining() > 0 {
		return nil
	}
	const leastPiece = 4 << 10
	size := min(max(wanted, leastPiece), pieceBytes, m.unfetched)
	m.call.traffic.receiving.Store(insideMessage)
	piece, err := m.call.transport.Read(int(size))
	m.call.heardFromClient()
	if err != nil {
		return receiveFailure(err)
	}
	m.piece.Reset(piece)
	piece.Free()
	m.unfetched -= size
	m.call.server.metrics.received.Add(float64(size))
	return nil
}

func (m *incoming) ReadByte() (byte, error) {
	if err := m.fetch(1); err != nil {
		return 0, err
	}
	return m.piece.ReadByte()
}

func (m *incoming) fill(buffer []byte) error {
	for len(buffer) > 0 {
		if err := m.fetch(int64(len(buffer))); err != nil {
			return err
		}
		n, _ := m.piece.Read(buffer) // It fails only when it is empty.
		buffer = buffer[n:]
	}
	return nil
}

func (m *incoming) readAll() ([]byte, error) {
	all := make([]byte, m.remaining())
	return all, m.fill(all)
}

func (m *incoming) skip(size int64) error {
	for size > 0 {
		if err := m.fetch(size); err != nil {
			return err
		}
		n, _ := m.piece.Discard(int(min(size, int64(m.piece.Remaining()))))
		size -= int64(n)
	}
	return nil
}

// RecvMsg reads a request. The messages of a put go through an upload instead.
func (c *call) RecvMsg(target any) error {
	limit := int64(wire.MaxRequestBytes + smallRequestBytes)
	if c.clientStreams {
		limit = smallRequestBytes
	}
	m, err := c.nextMessage(limit)
	if errors.Is(err, io.EOF) && !c.clientStreams {
		return wire.Errorf(wire.BadRequest, "the call has no request")
	}
	if err != nil {
		return err
	}
	defer m.close()
	encoded, err := c.request.Receive(c.ctx, m.remaining(), m.readAll)
	if err != nil {
		return err
	}
	if err := proto.Unmarshal(encoded, target.(proto.Message)); err != nil {
		return wire.Errorf(wire.BadRequest, "the request is not valid protobuf: %v", err)
	}
	if c.clientStreams {
		return nil
	}
	if _, err = c.nextMessage(limit); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	return wire.Errorf(wire.BadRequest, "the call has more than one request")
}
