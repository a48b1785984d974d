package encoding

import (
	"math"

	"github.com/lance-flight/lance-flight/internal/lance/encoding/fsst"
	"github.com/lance-flight/lance-flight/internal/lance/pb"
	"github.com/lance-flight/lance-flight/wire"
)

// The nodes of format 2.0's description of a page, by their field numbers.
const (
	flatNode        pb.Number = 1
	nullableNode    pb.Number = 2
	fixedListNode   pb.Number = 3
	listNode        pb.Number = 4
	structNode      pb.Number = 5
	binaryNode      pb.Number = 6
	dictionaryNode  pb.Number = 7
	fsstNode        pb.Number = 8
	packedNode      pb.Number = 9
	fixedBinaryNode pb.Number = 11
)

// array reads the description of a 2.0 page.
func (p pageParser) array(description message) layout {
	switch number, m := skipNoNulls(description).choice(); number {
	case structNode:
		return &structPage{p.rows}
	case listNode:
		return &listPage{ends: p.ends(m.child(1), m.count(2, math.MaxInt64)), items: m.count(3, maxRows)}
	case binaryNode:
		return p.binary(m)
	case fsstNode:
		page := p.binary(skipNoNulls(m.child(1)).child(binaryNode))
		var err error
		page.symbols, err = fsst.ParseTable(m.child(2).data)
		m.fail(err)
		return page
	case dictionaryNode:
		stored := int64(0)
		for _, buffer := range p.buffers {
			stored += buffer.Length
		}
		entries := pageParser{m.count(3, int(min(maxChunkValues+maxValuesPerByte*stored, maxConstantEntries))), p.buffers, p.memory}
		page := &dictionaryPage{
			indices: p.flat(m.child(1)), entries: entries.array(m.child(2)), entryCount: entries.rows, rows: p.rows, memory: p.memory,
		}
		if _, nested := page.entries.(*dictionaryPage); nested {
			m.failf("a dictionary of dictionaries")
		}
		return page
	}
	return p.fixed(description)
}

// skipNoNulls steps through the nodes that only say that nothing is null.
func skipNoNulls(m message) message {
	for {
		inner := m.child(nullableNode).child(1)
		if !inner.present() {
			return m
		}
		m = inner.child(1)
	}
}

// flat reads a node that must be one buffer of fixed-width values.
func (p pageParser) flat(description message) *flatBuffer {
	number, m := skipNoNulls(description).choice()
	if number != flatNode {
		m.fail(errUnsupportedNode(number))
	}
	buffer := &flatBuffer{bits: m.count(1, maxValueBits), Range: p.pageBuffer(m.child(2)), memory: p.memory}
	switch scheme := string(m.child(3).child(1).data); scheme {
	case "", "none":
	case "zstd":
		buffer.compression = zstdFrame
	case "lz4":
		buffer.compression = lz4Block
	default:
		m.fail(wire.Errorf(wire.Unsupported, "the compression %.40q is not supported", scheme))
	}
	if buffer.bits != 1 && buffer.bits%8 != 0 || buffer.bits == 0 {
		m.failf("values of %d bits", buffer.bits)
	}
	return buffer
}

func errUnsupportedNode(number pb.Number) error {
	if number == 0 {
		return errTruncated
	}
	return wire.Errorf(wire.Unsupported, "array encoding %d of format 2.0 is not supported in this place", number)
}

func (p pageParser) pageBuffer(m message) Range {
	if m.count(2, math.MaxInt32) != 0 {
		m.fail(wire.Errorf(wire.Unsupported, "a buffer that is shared between pages"))
	}
	return p.buffer(m, m.count(1, math.MaxInt32))
}

func (p pageParser) ends(m message, nullAdjustment int) endOffsets {
	ends := endOffsets{p.flat(m), uint64(nullAdjustment)}
	if ends.bits != 64 || nullAdjustment == 0 {
		m.fail(errBadOffsets)
	}
	return ends
}

func (p pageParser) binary(m message) *binaryPage {
	page := &binaryPage{ends: p.ends(m.child(1), m.count(3, math.MaxInt64)), bytes: p.flat(m.child(2)), rows: p.rows}
	if page.bytes.bits != 8 {
		m.failf("bytes of %d bits", page.bytes.bits)
	}
	return page
}

// fixed reads any nesting of validity and fixed-size lists around fixed-width values.
func (p pageParser) fixed(description message) *fixedPage {
	page := &fixedPage{rows: p.rows, validity: make([]*flatBuffer, 1)}
	for *description.err == nil {
		description = skipNoNulls(description)
		switch number, m := description.choice(); number {
		case nullableNode:
			some := m.child(2)
			if !some.present() {
				return page // Everything at this depth is null.
			}
			validity := p.flat(some.child(1))
			if validity.bits != 1 {
				m.failf("validity of %d bits", validity.bits)
			}
			page.validity[len(page.sizes)], description = validity, some.child(2)
		case fixedListNode:
			page.sizes, page.validity = append(page.sizes, m.count(1, math.MaxInt32)), append(page.validity, nil)
			description = m.child(2)
		case fixedBinaryNode:
			page.values, page.stringSize = p.flat(m.child(1)), m.count(2, maxValueBits/8)
			page.values.bits = 8 * page.stringSize
			return page
		case packedNode:
			p.packed(m, page)
			return page
		default:
			page.values = p.flat(description)
			return page
		}
	}
	return page
}

func (p pageParser) packed(m message, page *fixedPage) {
	if page.sizes != nil {
		m.fail(wire.Errorf(wire.Unsupported, "format 2.0 cannot hold a fixed-size list of structs"))
	}
	page.packed = &codec{kind: packedStructCodec}
	for _, child := range m.children(1) {
		field, bits := p.fixed(child), 0
		if field.values != nil {
			bits = field.values.bits
		}
		for _, size := range field.sizes {
			bits = min(bits*size, maxValueBits)
		}
		if page.packed.bits += bits; bits == 0 || bits%8 != 0 || page.packed.bits > maxValueBits {
			m.failf("a child of a packed struct has %d bits", bits)
		}
		page.packed.fields = append(page.packed.fields, packedField{valueBits: bits})
	}
	page.values = &flatBuffer{bits: page.packed.bits, Range: p.pageBuffer(m.child(2))}
}
