package ipcguard

import (
	"encoding/binary"

	"github.com/lance-flight/lance-flight/wire"
)

// flatbuffer reads a message header. A read outside it yields zero and records
// the first such fault, so callers check err once per table, not per field.
type flatbuffer struct {
	bytes []byte
	err   error
}

const offsetSize = 4

func (f *flatbuffer) slice(at, length int64) []byte {
	if at < 0 || length < 0 || at > int64(len(f.bytes))-length {
		if f.err == nil {
			f.err = malformed("%d bytes at %d lie outside its %d-byte header", length, at, len(f.bytes))
		}
		return nil
	}
	return f.bytes[at : at+length]
}

func (f *flatbuffer) unsigned(at, width int64) uint64 {
	var word [8]byte
	copy(word[:], f.slice(at, width))
	return binary.LittleEndian.Uint64(word[:])
}

func (f *flatbuffer) signed(at, width int64) int64 {
	unused := 64 - 8*width
	return int64(f.unsigned(at, width)<<unused) >> unused
}

func (f *flatbuffer) follow(at int64) int64 { return at + int64(f.unsigned(at, offsetSize)) }

// tableAt returns the table that the offset stored at this position points to.
func (f *flatbuffer) tableAt(pointer int64) table {
	at := f.follow(pointer)
	vtable := at - f.signed(at, offsetSize)
	const fixedEntries = 2 // the vtable's size and the table's
	slots := int64(f.unsigned(vtable, 2))/2 - fixedEntries
	return table{buffer: f, at: at, slotsAt: vtable + 2*fixedEntries, slots: slots}
}

// table is one flatbuffer table. In an absent one, every field has its default.
type table struct {
	buffer             *flatbuffer
	at, slotsAt, slots int64
}

// position returns where a field is, or 0 if it is absent.
func (t table) position(slot int64) int64 {
	if slot >= t.slots {
		return 0
	}
	offset := int64(t.buffer.unsigned(t.slotsAt+2*slot, 2))
	if offset == 0 {
		return 0
	}
	return t.at + offset
}

func (t table) has(slot int64) bool { return t.position(slot) != 0 }

func (t table) integer(slot, width, fallback int64) int64 {
	if at := t.position(slot); at != 0 {
		return t.buffer.signed(at, width)
	}
	return fallback
}

func (t table) flag(slot int64) bool { return t.integer(slot, 1, 0) != 0 }

func (t table) table(slot int64) table {
	if at := t.position(slot); at != 0 {
		return t.buffer.tableAt(at)
	}
	return table{buffer: t.buffer}
}

// vector is a run of equal-sized elements, all of which lie inside the header.
type vector struct {
	buffer           *flatbuffer
	at, count, width int64
}

func (t table) vector(slot, width int64) vector {
	v := vector{buffer: t.buffer, width: width}
	pointer := t.position(slot)
	if pointer == 0 {
		return v
	}
	at := t.buffer.follow(pointer)
	elements := t.buffer.slice(at+offsetSize, int64(t.buffer.unsigned(at, offsetSize))*width)
	v.at, v.count = at+offsetSize, int64(len(elements))/width
	return v
}

func (t table) text(slot int64) []byte {
	v := t.vector(slot, 1)
	return t.buffer.slice(v.at, v.count)
}

func (v vector) table(i int64) table { return v.buffer.tableAt(v.at + i*offsetSize) }

// long returns one of the 64-bit members of element i.
func (v vector) long(i, member int64) int64 { return v.buffer.signed(v.at+i*v.width+8*member, 8) }

func malformed(format string, args ...any) error {
	return wire.Errorf(wire.BadRequest, "malformed Arrow message: "+format, args...)
}
