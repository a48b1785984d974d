package ipcguard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/lance-flight/lance-flight/wire"
)

// Slots of the BodyCompression table, and its codecs.
const (
	compressionCodec, compressionMethod = 0, 1

	codecLZ4, codecZstd = 0, 1
)

const (
	bufferAlignment = 8
	// A compressed buffer starts with its full length, or with -1 if it was left as it is.
	lengthPrefixSize = 8
	notCompressed    = -1
)

// span is where one buffer lies in a body.
type span struct{ offset, length int64 }

func (s span) of(body []byte) []byte { return body[s.offset : s.offset+s.length : s.offset+s.length] }

func tooLargeExpanded(how string) error {
	return wire.Errorf(wire.TooLarge, "the batch passes the limit of %d bytes %s; send smaller batches", wire.MaxMessageBytes, how)
}

// locateBuffers checks that each buffer is inside the body. Buffers may overlap, so their sum is bounded too.
func locateBuffers(buffers vector, bodyLength int64) ([]span, error) {
	spans := make([]span, buffers.count)
	var total int64
	for i := range buffers.count {
		s := span{offset: buffers.long(i, 0), length: buffers.long(i, 1)}
		switch {
		case s.length == 0:
			continue
		case s.offset < 0 || s.length < 0 || s.offset > bodyLength-s.length:
			return nil, malformed("buffer %d, of %d bytes at %d, lies outside its %d-byte body", i, s.length, s.offset, bodyLength)
		case s.offset%bufferAlignment != 0:
			return nil, malformed("buffer %d starts at %d, which is not a multiple of %d", i, s.offset, bufferAlignment)
		}
		if total += s.length; total > wire.MaxMessageBytes {
			return nil, tooLargeExpanded("when its overlapping buffers are counted")
		}
		spans[i] = s
	}
	return spans, nil
}

// decompress expands all of a body's buffers into one new body, and returns where they lie in it.
func decompress(source Source, compression table, body []byte, packed []span) (*memory.Buffer, []span, error) {
	var expand func(to, from []byte) error
	switch codec := compression.integer(compressionCodec, 1, codecLZ4); {
	case compression.integer(compressionMethod, 1, 0) != 0:
		return nil, nil, malformed("its compression method is unknown")
	case codec == codecLZ4:
		frames := lz4.NewReader(nil)
		defer frames.Reset(nil)
		expand = func(to, from []byte) error { return expandLZ4(frames, to, from) }
	case codec == codecZstd:
		expand = expandZstd
	default:
		return nil, nil, malformed("compression codec %d is neither LZ4 nor zstd", codec)
	}
	spans, size, err := planExpansion(body, packed)
	if err != nil {
		return nil, nil, err
	}
	expanded, err := source.Allocate(size)
	if err != nil {
		return nil, nil, err
	}
	for i, s := range spans {
		if s.length == 0 {
			continue
		}
		from, to := packed[i].of(body), s.of(expanded.Bytes())
		if declaredLength(from) == notCompressed {
			copy(to, from[lengthPrefixSize:])
		} else if err := expand(to, from[lengthPrefixSize:]); err != nil {
			expanded.Release()
			return nil, nil, malformed("buffer %d does not decompress to the %d bytes it declares: %v", i, s.length, err)
		}
	}
	return expanded, spans, nil
}

func declaredLength(buffer []byte) int64 { return int64(binary.LittleEndian.Uint64(buffer)) }

func planExpansion(body []byte, packed []span) (spans []span, size int64, err error) {
	spans = make([]span, len(packed))
	for i, s := range packed {
		if s.length == 0 {
			continue
		}
		if s.length < lengthPrefixSize {
			return nil, 0, malformed("compressed buffer %d is too short to hold its length", i)
		}
		length := declaredLength(s.of(body))
		if length == notCompressed {
			length = s.length - lengthPrefixSize
		}
		if length < 0 {
			return nil, 0, malformed("compressed buffer %d declares %d bytes", i, length)
		}
		if length > wire.MaxMessageBytes-size {
			return nil, 0, tooLargeExpanded("once it is decompressed")
		}
		spans[i] = span{offset: size, length: length}
		size += (length + bufferAlignment - 1) &^ (bufferAlignment - 1)
	}
	return spans, size, nil
}

var errWrongLength = errors.New("it holds another amount")

func expandLZ4(frames *lz4.Reader, to, from []byte) error {
	frames.Reset(bytes.NewReader(from))
	if _, err := io.ReadFull(frames, to); err != nil {
		return err
	}
	var surplus [1]byte
	if n, err := frames.Read(surplus[:]); n > 0 {
		return errWrongLength
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// The cap limit stops a frame from growing its destination past what the buffer declared.
var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

func expandZstd(to, from []byte) error {
	decoder, err := zstdDecoder()
	if err != nil {
		return err
	}
	out, err := decoder.DecodeAll(from, to[:0])
	if err != nil {
		return err
	}
	if len(out) != len(to) {
		return errWrongLength
	}
	if &out[0] != &to[0] {
		copy(to, out)
	}
	return nil
}
