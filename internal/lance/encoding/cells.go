package encoding

import (
	"slices"
	"unsafe"

	"github.com/lance-flight/lance-flight/internal/lance/encoding/fastlanes"
	"github.com/lance-flight/lance-flight/internal/lance/encoding/fsst"
)

// appendCells decodes values that were each compressed alone. A nil cell stands where the levels say null.
// It may change the elements of cells, but not the bytes that they point at.
func (c *codec) appendCells(s *scratch, v *values, cells [][]byte) error {
	switch {
	case len(cells) == 0:
		return nil
	case v.kind == noValues:
		v.count += len(cells)
		return nil
	case v.kind == dictionaryValues:
		return c.appendCellsAsKeys(s, v, cells)
	}
	switch c.kind {
	case flatCodec, fixedListCodec, constantCodec:
		return c.appendFixedCells(s, v, cells)
	case variableStructCodec:
		return c.appendStructCells(s, v, cells)
	case variableCodec, fsstCodec, generalCodec:
		if v.kind != variableValues {
			return v.errMismatch()
		}
		return c.appendVariableCells(s, v, cells)
	default:
		return c.errMisplaced()
	}
}

func (c *codec) appendCellsAsKeys(s *scratch, v *values, cells [][]byte) error {
	plain, err := newValues(nil, v.dictionary.entries.dataType)
	if err != nil {
		return err
	}
	if err := c.appendCells(s, plain, cells); err != nil {
		return err
	}
	b := plain.block()
	return v.appendAsKeys(s, &b, 0, b.count)
}

// reserve makes room for the values in parts, which hold little else.
func (v *values) reserve(parts [][]byte) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	length := len(v.data.bytes)
	v.data.extend(size, 0)
	v.data.truncate(length)
}

func (c *codec) appendVariableCells(s *scratch, v *values, cells [][]byte) error {
	ends := view[int64](s.take(8 * len(cells)))
	switch {
	case c.kind == generalCodec:
		for i, cell := range cells {
			if _, err := c.compression.expand(cell, func(size int) []byte { return v.extendVariable(size, i+1) }); err != nil {
				return err
			}
			ends[i] = int64(len(v.data.bytes))
		}
	case c.symbols != nil:
		longest := 0
		for _, cell := range cells {
			longest = max(longest, len(cell))
		}
		text, starts := s.take(fsst.MaxDecodedLen(longest)), view[uint32](s.take(4*(longest+1)))
		for i, cell := range cells {
			if len(cell) > 0 {
				length := c.symbols.Decode(text, starts, cell)
				copy(v.extendVariable(length, i+1), text)
			}
			ends[i] = int64(len(v.data.bytes))
		}
	default:
		size := 0
		for _, cell := range cells {
			size += len(cell)
		}
		at := len(v.data.bytes)
		v.extendVariable(size, len(cells))
		for i, cell := range cells {
			if len(cell) > 0 {
				at += copy(v.data.bytes[at:], cell)
			}
			ends[i] = int64(at)
		}
	}
	appendEnds(v, ends, 0)
	return nil
}

// appendFixedCells reads values that each hold a validity bitmap for every depth of list that has one, then their items.
func (c *codec) appendFixedCells(s *scratch, v *values, cells [][]byte) error {
	if v.kind != fixedValues {
		return v.errMismatch()
	}
	if c.copiesInto(v) {
		return copyCells(v.extendFixed(len(cells)), cells, 0, c.bits/8)
	}
	b := block{count: 1}
	var maskSizes []int
	items, size := 1, 0
	for ; c.kind == fixedListCodec; c = c.inner {
		items = product(items, c.listSize)
		maskSize := 0
		if c.hasValidity {
			maskSize = bytesForBits(items)
		}
		b.lists, maskSizes, size = append(b.lists, blockList{size: c.listSize}), append(maskSizes, maskSize), size+maskSize
	}
	b.itemBits = c.bits
	size += bytesForBits(product(items, c.bits))
	for _, cell := range cells {
		if cell == nil {
			v.appendZeros(1)
			continue
		}
		if len(cell) < size {
			return errTruncated
		}
		for depth, maskSize := range maskSizes {
			if maskSize > 0 {
				b.lists[depth].validity.bytes, cell = cell[:maskSize], cell[maskSize:]
			}
		}
		b.data = cell
		if err := v.appendBlock(s, &b, 0, 1); err != nil {
			return err
		}
	}
	return nil
}

// copiesInto reports whether the stored bytes of a value are those that v wants.
func (c *codec) copiesInto(v *values) bool {
	return c.kind == flatCodec && v.kind == fixedValues && v.itemBits >= 8 && c.bits == v.valueBits()
}

// copyCells gathers the size bytes that each cell has at start.
func copyCells(out []byte, cells [][]byte, start, size int) error {
	switch size {
	case 1:
		return copyWords(out, cells, start)
	case 4:
		return copyWords(view[uint32](out), cells, start)
	case 8:
		return copyWords(view[uint64](out), cells, start)
	}
	for i, cell := range cells {
		switch {
		case len(cell) >= start+size:
			copy(out[i*size:][:size], cell[start:])
		case cell == nil:
			clear(out[i*size:][:size])
		default:
			return errTruncated
		}
	}
	return nil
}

func copyWords[T fastlanes.Word](out []T, cells [][]byte, start int) error {
	out = out[:len(cells)]
	for i, cell := range cells {
		switch {
		case len(cell) >= start+sizeOf[T]():
			out[i] = *(*T)(unsafe.Pointer(&cell[start]))
		case cell == nil:
			out[i] = 0
		default:
			return errTruncated
		}
	}
	return nil
}

// appendStructCells reads values that hold a struct's children in order, those of varying width after a length.
func (c *codec) appendStructCells(s *scratch, v *values, cells [][]byte) error {
	if v.kind != packedValues {
		return v.errMismatch()
	}
	// Plain children are picked out where they lie. start counts their bytes, which are cut off before any other child.
	var heads [][]byte
	start := 0
	for place, field := range c.fields {
		var child *values
		if i := slices.Index(v.stored, place); i >= 0 {
			child = v.fields[i]
		}
		if field.lengthBits == 0 && child != nil && field.codec.copiesInto(child) && field.valueBits == field.codec.bits {
			if err := copyCells(child.extendFixed(len(cells)), cells, start, field.valueBits/8); err != nil {
				return err
			}
			start += field.valueBits / 8
			continue
		}
		switch {
		case place == len(c.fields)-1:
			heads = cells
		case heads == nil:
			heads = make([][]byte, len(cells))
		}
		err := field.cutHeads(heads, cells, start)
		if err == nil && child != nil {
			err = field.codec.appendCells(s, child, heads)
		}
		if start = 0; err != nil {
			return err
		}
	}
	v.count += len(cells)
	for i, child := range v.fields {
		if v.stored[i] < 0 {
			child.appendZeros(len(cells))
		}
		if child.count != v.count {
			return v.errMismatch()
		}
	}
	return nil
}

// cutHeads moves the child that each cell has at start into heads, and leaves what follows. heads may be cells.
func (f *packedField) cutHeads(heads, cells [][]byte, start int) error {
	lengthSize := f.lengthBits / 8
	for i, cell := range cells {
		if cell == nil {
			heads[i] = nil
			continue
		}
		if len(cell) < start+lengthSize {
			return errTruncated
		}
		size := uint64(f.valueBits / 8)
		if lengthSize > 0 {
			size = littleEndian(cell[start:][:lengthSize])
		}
		if cell = cell[start+lengthSize:]; size > uint64(len(cell)) {
			return errTruncated
		}
		cells[i], heads[i] = cell[size:], cell[:size]
	}
	return nil
}
