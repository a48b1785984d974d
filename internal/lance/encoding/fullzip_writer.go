package encoding

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/lance-flight/lance-flight/internal/lance/pb"
)

// cellWriter stores values one at a time.
type cellWriter struct {
	packedField
	// append appends value number i, with its length if that varies.
	append func(out []byte, i int) []byte
}

func newCellWriter(v *values) cellWriter {
	if v.kind == packedValues {
		return structCells(v)
	}
	b := v.block()
	if v.kind == fixedValues {
		return fixedCells(&b)
	}
	lengthSize := 4
	if v.wide {
		lengthSize = 8
	}
	return cellWriter{
		packedField{codec: &codec{kind: variableCodec, bits: 8 * lengthSize}, lengthBits: 8 * lengthSize},
		func(out []byte, i int) []byte {
			value := b.at(i)
			return append(appendInteger(out, uint64(len(value)), lengthSize), value...)
		},
	}
}

// appendInteger appends the low size bytes of value.
func appendInteger(out []byte, value uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(out, value)[:len(out)+size]
}

func fixedCells(b *block) cellWriter {
	items := b.items()
	if b.itemBits == 1 { // This layout has a byte for each boolean.
		source := bitmap{bytes: b.data}
		b.data, b.itemBits = make([]byte, b.count*items), 8
		for i := range b.data {
			if source.isSet(i) {
				b.data[i] = 1
			}
		}
	}
	size := items * b.itemBits / 8
	w := cellWriter{packedField{codec: fixedCodec(b)}, func(out []byte, i int) []byte {
		items := 1
		for _, list := range b.lists {
			items *= list.size
			if list.validity.bytes != nil {
				out = appendBitmap(out, list.validity.skip(i*items), items)
			}
		}
		return append(out, b.data[i*size:][:size]...)
	}}
	w.valueBits = 8 * len(w.append(nil, 0))
	return w
}

func structCells(v *values) cellWriter {
	c := &codec{kind: variableStructCodec}
	fields := make([]cellWriter, len(v.fields))
	for i, field := range v.fields {
		fields[i] = newCellWriter(field)
		c.fields = append(c.fields, fields[i].packedField)
	}
	return cellWriter{packedField{codec: c, lengthBits: 32}, func(out []byte, i int) []byte {
		start := len(out)
		out = append(out, 0, 0, 0, 0)
		for _, field := range fields {
			out = field.append(out, i)
		}
		binary.LittleEndian.PutUint32(out[start:], uint32(len(out)-start-4))
		return out
	}}
}

// fullZip encodes the page one entry at a time.
func (p *pageWriter) fullZip() []byte {
	v := p.values
	repBits, defBits := bits.Len16(p.scheme.maxRep), bits.Len16(p.scheme.maxDef)
	p.zipInPlace(controlSize(repBits + defBits))
	cells := newCellWriter(v)
	if repBits+defBits == 0 && cells.codec.isPlain() && v.itemBits != 1 {
		p.buffers = [][]byte{v.data.bytes}
	} else {
		p.zip(cells, controlSize(repBits+defBits), defBits)
	}
	return pb.AppendMessage(nil, fullZipLayout, func(b []byte) []byte {
		b = pb.AppendInt(pb.AppendInt(b, 1, uint64(repBits)), 2, uint64(defBits))
		b = pb.AppendInt(pb.AppendInt(b, 3, uint64(cells.valueBits)), 4, uint64(cells.lengthBits))
		b = pb.AppendInt(pb.AppendInt(b, 5, uint64(p.entries.count)), 6, uint64(v.count))
		return pb.AppendPacked(cells.codec.append(b, 7), 8, p.codes)
	})
}

// zipInPlace spares a huge value one more copy. It moves the values up by all that zip puts between them, so that the
// page can be built over them from the start of their buffer.
func (p *pageWriter) zipInPlace(controlSize int) {
	const longestLength = 8
	data := p.values.data.bytes
	framing := p.entries.count*controlSize + (p.values.count+1)*longestLength
	if p.values.kind != variableValues || len(data) <= maxReusedBytes || cap(data)-len(data) < framing {
		return
	}
	moved := data[framing : framing+len(data)]
	copy(moved, data)
	p.values.data.bytes = moved
	p.out = data[:0]
}

func (p *pageWriter) zip(cells cellWriter, controlSize, defBits int) {
	v := p.values
	out := p.out
	if cap(out) <= maxReusedBytes {
		out = slices.Grow(out, v.size()+p.entries.count*controlSize+v.count*cells.lengthBits/8+8)
	}
	var rowOffsets []uint64
	if cells.lengthBits > 0 || p.entries.rep != nil {
		rowOffsets = make([]uint64, 0, p.rows+1)
	}
	value, visible := 0, p.scheme.maxVisible()
	for i := range p.entries.count {
		var rep, def uint16
		if p.entries.rep != nil {
			rep = p.entries.rep[i]
		}
		if p.entries.def != nil {
			def = p.entries.def[i]
		}
		if rep == p.scheme.maxRep && rowOffsets != nil {
			rowOffsets = append(rowOffsets, uint64(len(out)))
		}
		out = appendInteger(out, uint64(rep)<<defBits|uint64(def), controlSize)
		if def > visible {
			continue
		}
		if def == 0 || cells.lengthBits == 0 {
			out = cells.append(out, value)
		}
		value++
	}
	p.out, p.buffers = out, [][]byte{out}
	if rowOffsets == nil {
		return
	}
	size := 1
	for bits.Len(uint(len(out))) > 8*size {
		size *= 2
	}
	packed := make([]byte, 0, (p.rows+1)*size+8)
	for _, offset := range append(rowOffsets, uint64(len(out))) {
		packed = appendInteger(packed, offset, size)
	}
	p.buffers = append(p.buffers, packed)
}
