package encoding

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// compression is a general-purpose scheme for a run of bytes.
type compression uint64

const (
	uncompressed compression = iota
	lz4Block
	zstdFrame
)

// The most that a byte can stand for in each scheme. They bound what a damaged size can make us allocate.
const (
	maxLZ4Ratio  = 255
	maxZstdRatio = 32 << 10
)

var (
	zstdMagic   = []byte{0x28, 0xb5, 0x2f, 0xfd}
	errBadRatio = errors.New("compressed bytes claim an impossible size")
)

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

// expand decompresses data into the memory that room hands out, which it calls once with the size.
func (c compression) expand(data []byte, room func(size int) []byte) ([]byte, error) {
	switch {
	case len(data) == 0:
		return room(0), nil
	case c == lz4Block:
		return expandLZ4(data, room)
	case bytes.HasPrefix(data, zstdMagic) && !bytes.HasPrefix(data[min(8, len(data)):], zstdMagic):
		plain, err := expandUnsizedZstd(data)
		out := room(len(plain))
		copy(out, plain)
		return out, err
	case len(data) < 8:
		return nil, errTruncated
	}
	size := binary.LittleEndian.Uint64(data)
	if size > uint64(len(data))*maxZstdRatio {
		return nil, errBadRatio
	}
	out := room(int(size))
	plain, err := expandZstd(data[8:], out[:0:size])
	if err == nil && len(plain) != len(out) {
		err = errors.New("zstd: fewer bytes than declared")
	}
	if len(plain) > 0 && err == nil && &plain[0] != &out[0] {
		copy(out, plain)
	}
	return out, err
}

func expandLZ4(data []byte, room func(size int) []byte) ([]byte, error) {
	if len(data) < 4 {
		return nil, errTruncated
	}
	size := int(binary.LittleEndian.Uint32(data))
	if size > len(data)*maxLZ4Ratio {
		return nil, errBadRatio
	}
	out := room(size)
	if size == 0 {
		return out, nil
	}
	switch length, err := lz4.UncompressBlock(data[4:], out); {
	case err != nil:
		return nil, err
	case length != size:
		return nil, errors.New("lz4: fewer bytes than declared")
	}
	return out, nil
}

func expandZstd(frame, out []byte) ([]byte, error) {
	decoder, err := zstdDecoder()
	if err == nil {
		out, err = decoder.DecodeAll(frame, out)
	}
	if err != nil {
		return nil, fmt.Errorf("zstd: %w", err)
	}
	return out, nil
}

// expandUnsizedZstd reads the bare frame that early releases wrote, by trying ever more room.
func expandUnsizedZstd(frame []byte) ([]byte, error) {
	limit := min(len(frame)*maxZstdRatio, maxBufferBytes)
	for size := min(8*len(frame), limit); ; size = min(4*size, limit) {
		plain, err := expandZstd(frame, make([]byte, 0, size))
		if size == limit || !errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return plain, err
		}
	}
}
