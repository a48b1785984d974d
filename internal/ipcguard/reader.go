package ipcguard

import (
	"io"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/wire"
)

// Source delivers the messages of one stream.
type Source interface {
	// Next returns a message's header and body, either of which may be empty,
	// or io.EOF after the last. The caller releases the body, which is never nil.
	Next() (header []byte, body *memory.Buffer, err error)
	// Allocate returns room for a message's decompressed buffers.
	Allocate(size int64) (*memory.Buffer, error)
}

// Slots of the Message table, and the members of its header union.
const (
	messageVersion, messageKind, messageHeader, messageBodyLength = 0, 1, 2, 3

	kindNone, kindSchema, kindDictionary, kindBatch = 0, 1, 2, 3

	versionV4, versionV5 = 3, 4
)

type message struct {
	kind   int64
	header table
	body   *memory.Buffer
}

// Reader is an array.RecordReader over untrusted messages. Its errors have wire reasons.
type Reader struct {
	source       Source
	schema       *arrow.Schema
	columns      []*column
	dictionaries map[int64]*dictionary
	// dictionaryBytes is what all the dictionaries hold together.
	dictionaryBytes int64
	// rows counts the rows of earlier batches, so that errors can place a batch in the stream.
	rows    int64
	current arrow.RecordBatch
	err     error
	refs    atomic.Int64
}

var _ array.RecordReader = (*Reader)(nil)

// NewReader reads up to the stream's schema.
func NewReader(source Source) (*Reader, error) {
	r := &Reader{source: source, dictionaries: map[int64]*dictionary{}}
	r.refs.Store(1)
	m, err := r.nextMessage()
	if endedCleanly(err) {
		return nil, wire.Errorf(wire.BadRequest, "the stream ended without a schema")
	}
	if err != nil {
		return nil, err
	}
	defer m.body.Release()
	if m.kind != kindSchema {
		return nil, wire.Errorf(wire.BadRequest, "the stream sent data before its schema")
	}
	decoder := schemaDecoder{dictionaries: r.dictionaries}
	if r.schema, r.columns, err = decoder.schema(m.header); err != nil {
		return nil, err
	}
	return r, nil
}

// nextMessage passes over messages that carry only application metadata.
func (r *Reader) nextMessage() (message, error) {
	for {
		header, body, err := r.source.Next()
		if err != nil {
			return message{}, err
		}
		m, err := openMessage(header, body)
		if err == nil && m.kind != kindNone {
			return m, nil
		}
		body.Release()
		if err != nil {
			return message{}, err
		}
	}
}

func openMessage(header []byte, body *memory.Buffer) (message, error) {
	if len(header) == 0 {
		if body.Len() > 0 {
			return message{}, malformed("it has a body but no header")
		}
		return message{kind: kindNone}, nil
	}
	buffer := &flatbuffer{bytes: header}
	root := buffer.tableAt(0)
	m := message{kind: root.integer(messageKind, 1, kindNone), header: root.table(messageHeader), body: body}
	version, bodyLength := root.integer(messageVersion, 2, 0), root.integer(messageBodyLength, 8, 0)
	switch {
	case buffer.err != nil:
		return message{}, buffer.err
	case version != versionV4 && version != versionV5:
		return message{}, malformed("its metadata version is %d, not V4 or V5", version+1)
	case m.kind < kindNone || m.kind > kindBatch:
		return message{}, malformed("it is of kind %d, not a schema, dictionary or record batch", m.kind)
	case (m.kind != kindNone || body.Len() > 0) && (m.kind == kindNone || !root.has(messageHeader)):
		return message{}, malformed("its header is empty")
	case bodyLength < 0 || bodyLength > int64(body.Len()):
		return message{}, malformed("it declares a body of %d bytes but has %d", bodyLength, body.Len())
	}
	return m, nil
}

// Schema returns the stream's schema.
func (r *Reader) Schema() *arrow.Schema { return r.schema }

// Next releases the current batch and waits for the following one.
func (r *Reader) Next() bool {
	r.releaseCurrent()
	for r.err == nil && r.current == nil {
		r.err = r.consumeMessage()
	}
	return r.current != nil
}

func (r *Reader) consumeMessage() error {
	m, err := r.nextMessage()
	if err != nil {
		return err
	}
	defer m.body.Release()
	switch m.kind {
	case kindSchema:
		return wire.Errorf(wire.BadRequest, "the stream sent a second schema")
	case kindDictionary:
		return r.readDictionary(m)
	}
	loaded, err := r.load(m.header, m.body, r.columns, r.rows)
	if err != nil {
		return err
	}
	defer loaded.release()
	r.current = array.NewRecordBatch(r.schema, loaded.columns, loaded.rows)
	r.rows += loaded.rows
	return nil
}

// RecordBatch returns the current batch, which is valid until Next unless it is retained.
func (r *Reader) RecordBatch() arrow.RecordBatch { return r.current }

// Record is RecordBatch under the older name that array.RecordReader still requires.
func (r *Reader) Record() arrow.RecordBatch { return r.current }

// Err returns what ended the stream, or nil if it ended cleanly or has not ended.
func (r *Reader) Err() error {
	if endedCleanly(r.err) {
		return nil
	}
	return r.err
}

func endedCleanly(err error) bool {
	return err == io.EOF //nolint:errorlint // A wrapped EOF is a stream cut short, and must not be committed.
}

// Retain adds a reference.
func (r *Reader) Retain() { r.refs.Add(1) }

// Release drops a reference, and with the last one the current batch and the dictionaries.
func (r *Reader) Release() {
	if r.refs.Add(-1) > 0 {
		return
	}
	r.releaseCurrent()
	for _, d := range r.dictionaries {
		d.replace(nil, 0)
	}
}

func (r *Reader) releaseCurrent() {
	if r.current != nil {
		r.current.Release()
		r.current = nil
	}
}
