package encoding

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/lance-flight/lance-flight/internal/lance/encoding/fastlanes"
)

// maxValuesPerByte is more than any codec but a general one achieves on levels or a dictionary.
const maxValuesPerByte = 256

var errBufferCount = errors.New("its chunks have the wrong number of buffers")

// openChunk decodes the count values of one mini-block chunk from its value buffers, which it may replace.
func (c *codec) openChunk(s *scratch, buffers [][]byte, count int) (block, error) {
	if c.kind == constantCodec {
		return block{count: count}, nil
	}
	if len(buffers) == 0 {
		return block{}, errBufferCount
	}
	switch c.kind {
	case generalCodec:
		var err error
		if buffers[0], err = c.compression.expand(buffers[0], s.take); err != nil {
			return block{}, err
		}
		return c.inner.openChunk(s, buffers, count)
	case variableCodec:
		return variableBlock(buffers[0], c.bits, count, buffers[0])
	case fsstCodec:
		b, err := c.inner.openChunk(s, buffers, count)
		b.symbols = c.symbols
		return b, err
	case runLengthCodec:
		if len(buffers) != 2 {
			return block{}, errBufferCount
		}
		return c.expandRuns(s, buffers[0], buffers[1], count)
	case fixedListCodec:
		return c.openLists(buffers, count)
	default:
		return c.openBuffer(s, buffers[0], count)
	}
}

// openBuffer decodes count values that are stored in a single buffer: levels, a dictionary, or a simple chunk.
func (c *codec) openBuffer(s *scratch, data []byte, count int) (block, error) {
	// Zero-width packing and long runs could make a few damaged bytes claim any number of values.
	if c.kind != generalCodec && count > maxChunkValues+maxValuesPerByte*len(data) {
		return block{}, errTruncated
	}
	switch c.kind {
	case flatCodec:
		return flatBlock(data, c.bits, count)
	case generalCodec:
		plain, err := c.compression.expand(data, s.take)
		if err != nil {
			return block{}, err
		}
		return c.inner.openBuffer(s, plain, count)
	case variableCodec:
		return openVariableBuffer(data, count)
	case runLengthCodec:
		if len(data) < 8 || binary.LittleEndian.Uint64(data) > uint64(len(data)-8) {
			return block{}, errTruncated
		}
		split := 8 + binary.LittleEndian.Uint64(data)
		return c.expandRuns(s, data[8:split], data[split:], count)
	case inlinePackingCodec, outOfLinePackingCodec:
		return c.unpack(s, data, count)
	case byteSplitCodec:
		return joinByteStreams(s, data, c.bits, count)
	case packedStructCodec:
		return c.splitFields(s, data, count)
	case fixedListCodec:
		return c.openLists([][]byte{data}, count)
	default:
		return block{}, c.errMisplaced()
	}
}

// openVariableBuffer reads a header (the offsets' width, and where the bytes start), the offsets and the bytes.
func openVariableBuffer(data []byte, count int) (block, error) {
	if len(data) < 8 {
		return block{}, errTruncated
	}
	size := int(data[0]) / 8
	if size != 4 && size != 8 {
		return block{}, fmt.Errorf("offsets of %d bits", data[0])
	}
	header := 2 * size
	if data[1]|data[2]|data[3] != 0 {
		header++ // Early releases wrote one byte for the width, and then the count.
	}
	if len(data) < header {
		return block{}, errTruncated
	}
	start := littleEndian(data[header-size : header])
	if start < uint64(header) || start > uint64(len(data)) {
		return block{}, errBadOffsets
	}
	return variableBlock(data[header:start], 8*size, count, data[start:])
}

// littleEndian reads an integer of up to eight bytes.
func littleEndian(data []byte) uint64 {
	switch len(data) {
	case 1:
		return uint64(data[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(data))
	case 4:
		return uint64(binary.LittleEndian.Uint32(data))
	}
	var word [8]byte
	copy(word[:], data)
	return binary.LittleEndian.Uint64(word[:])
}

// openLists reads fixed-size lists: a validity buffer for each depth that has one, and then the items.
func (c *codec) openLists(buffers [][]byte, count int) (block, error) {
	var lists []blockList
	items := count
	for ; c.kind == fixedListCodec; c = c.inner {
		items = product(items, c.listSize)
		list := blockList{size: c.listSize}
		if c.hasValidity {
			if len(buffers) == 0 || len(buffers[0]) < bytesForBits(items) {
				return block{}, errTruncated
			}
			list.validity.bytes, buffers = buffers[0], buffers[1:]
		}
		lists = append(lists, list)
	}
	if c.kind == constantCodec {
		return block{count: count, lists: lists}, nil
	}
	if len(buffers) != 1 {
		return block{}, errBufferCount
	}
	b, err := flatBlock(buffers[0], c.bits, items)
	b.count, b.lists = count, lists
	return b, err
}

func (c *codec) expandRuns(s *scratch, runValues, runLengths []byte, count int) (block, error) {
	size, lengthSize := c.bits/8, c.lengthBits/8
	runs, total := min(len(runValues)/size, len(runLengths)/lengthSize), 0
	for run := 0; run < runs && total < count; run++ {
		total += int(littleEndian(runLengths[run*lengthSize:][:lengthSize]))
	}
	if total < count {
		return block{}, errTruncated
	}
	out := s.take(product(count, size))
	switch size {
	case 1:
		repeatRuns(out, runValues, runLengths, lengthSize)
	case 2:
		repeatRuns(view[uint16](out), view[uint16](runValues), runLengths, lengthSize)
	case 4:
		repeatRuns(view[uint32](out), view[uint32](runValues), runLengths, lengthSize)
	default:
		repeatRuns(view[uint64](out), view[uint64](runValues), runLengths, lengthSize)
	}
	return block{count: count, data: out, itemBits: c.bits}, nil
}

func repeatRuns[T fastlanes.Word](out, runValues []T, runLengths []byte, lengthSize int) {
	for run := 0; len(out) > 0; run++ {
		length := int(runLengths[run])
		if lengthSize > 1 {
			length = int(littleEndian(runLengths[run*lengthSize:][:lengthSize]))
		}
		length = min(length, len(out))
		if value := runValues[run]; value == 0 && length > 16 {
			clear(out[:length])
		} else {
			fill(out[:length], value)
		}
		out = out[length:]
	}
}

func (c *codec) unpack(s *scratch, data []byte, count int) (block, error) {
	out := s.take(product(padTo(count, fastlanes.BlockSize), c.bits/8))
	var err error
	switch c.bits {
	case 8:
		err = unpackBlocks(c, out, data, count)
	case 16:
		err = unpackBlocks(c, view[uint16](out), view[uint16](data), count)
	case 32:
		err = unpackBlocks(c, view[uint32](out), view[uint32](data), count)
	default:
		err = unpackBlocks(c, view[uint64](out), view[uint64](data), count)
	}
	return block{count: count, data: out[:count*c.bits/8], itemBits: c.bits}, err
}

func unpackBlocks[T fastlanes.Word](c *codec, out, words []T, count int) error {
	for ; count > 0; count, out = count-fastlanes.BlockSize, out[fastlanes.BlockSize:] {
		width := c.packedBits
		switch {
		case c.kind == inlinePackingCodec:
			if len(words) == 0 {
				return errTruncated
			}
			if uint64(words[0]) > uint64(c.bits) {
				return fmt.Errorf("%d-bit values are packed at %d bits", c.bits, words[0])
			}
			width, words = int(words[0]), words[1:]
		case count < fastlanes.BlockSize && len(words) == count:
			copy(out, words) // A short tail is left as it is.
			return nil
		}
		size := fastlanes.PackedWords[T](width)
		if len(words) < size {
			return errTruncated
		}
		fastlanes.Unpack(out, words, width)
		words = words[size:]
	}
	return nil
}

// joinByteStreams reads the first bytes of all values, then their second bytes, and so on.
func joinByteStreams(s *scratch, data []byte, bits, count int) (block, error) {
	b, err := flatBlock(data, bits, count)
	if err != nil {
		return block{}, err
	}
	size, out := bits/8, s.take(len(b.data))
	for stream := range size {
		for i, value := range data[stream*count:][:count] {
			out[i*size+stream] = value
		}
	}
	b.data = out
	return b, nil
}

// splitFields separates the children of a struct that were stored side by side.
func (c *codec) splitFields(s *scratch, data []byte, count int) (block, error) {
	rows, err := flatBlock(data, c.bits, count)
	if err != nil {
		return block{}, err
	}
	fields, stride, start := make([]block, 0, len(c.fields)), c.bits/8, 0
	for _, field := range c.fields {
		size := field.valueBits / 8
		out := s.take(count * size)
		for i := range count {
			copy(out[i*size:][:size], rows.data[i*stride+start:])
		}
		fields = append(fields, block{count: count, data: out, itemBits: field.valueBits})
		start += size
	}
	return block{count: count, fields: fields}, nil
}

// openLevels decodes count levels.
func (c *codec) openLevels(s *scratch, data []byte, count int) ([]uint16, error) {
	b, err := c.openBuffer(s, data, count)
	if err != nil {
		return nil, err
	}
	if b.itemBits != 16 || b.lists != nil {
		return nil, errors.New("its levels are not 16 bits wide")
	}
	return slices.Clip(view[uint16](b.data)), nil
}
