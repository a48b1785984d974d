// Package fsst decodes strings that were compressed with a Fast Static Symbol Table.
package fsst

import (
	"encoding/binary"
	"errors"
	"unsafe"
)

const (
	headerBytes = 8
	symbolBytes = 8
	// escape is the code that stands before a literal byte.
	escape = 255
)

// Table maps each one-byte code to a symbol of up to eight bytes.
type Table struct {
	symbols [256]uint64
	lengths [256]uint8
}

// ParseTable reads Lance's form of a table. It returns nil if the table says that the strings were left as they are.
func ParseTable(data []byte) (*Table, error) {
	if len(data) < headerBytes {
		return nil, errors.New("FSST table is truncated")
	}
	if data[3]&1 == 0 {
		return nil, nil
	}
	count := int(data[0])
	body := data[headerBytes:]
	if len(body) < count*(symbolBytes+1) {
		return nil, errors.New("FSST table is truncated")
	}
	table := new(Table)
	for code, length := range body[count*symbolBytes:][:count] {
		if length > symbolBytes {
			return nil, errors.New("FSST symbol is longer than 8 bytes")
		}
		table.symbols[code] = binary.LittleEndian.Uint64(body[code*symbolBytes:])
		table.lengths[code] = length
	}
	return table, nil
}

// MaxDecodedLen returns the room that Decode needs for that many codes.
func MaxDecodedLen(codes int) int { return codes * symbolBytes }

// Decode expands codes into out and returns the length. It also stores in starts[i] where the text of code i begins, and
// the length after those, so that many strings can be decoded in one call and told apart afterwards: a loop for each
// short string would spend most of its time on a mispredicted exit.
func (t *Table) Decode(out []byte, starts []uint32, codes []byte) int {
	out = out[:MaxDecodedLen(len(codes))]
	starts = starts[:len(codes)+1]
	base := unsafe.Pointer(unsafe.SliceData(out))
	length := uint32(0)
	for i := 0; i < len(codes); i++ {
		if i%8 == 0 {
			i, length = t.decodeEights(base, starts, codes, i, length)
		}
		starts[i] = length
		code := codes[i]
		if code == escape {
			if i++; i < len(codes) {
				starts[i] = length
				out[length] = codes[i]
				length++
			}
			continue
		}
		t.put(base, length, code)
		length += uint32(t.lengths[code])
	}
	starts[len(codes)] = length
	return int(length)
}

// decodeEights carries Decode on, eight codes at a time, up to eight that hold an escape or the last code. It finds all
// their places before it writes to any, so that no write waits for the one before.
func (t *Table) decodeEights(out unsafe.Pointer, starts []uint32, codes []byte, i int, length uint32) (int, uint32) {
	for ; i+8 < len(codes) && !hasEscape(codes[i:i+8]); i += 8 {
		c, s := (*[8]byte)(codes[i:i+8]), (*[8]uint32)(starts[i:i+8])
		at1 := length + uint32(t.lengths[c[0]])
		at2 := at1 + uint32(t.lengths[c[1]])
		at3 := at2 + uint32(t.lengths[c[2]])
		at4 := at3 + uint32(t.lengths[c[3]])
		at5 := at4 + uint32(t.lengths[c[4]])
		at6 := at5 + uint32(t.lengths[c[5]])
		at7 := at6 + uint32(t.lengths[c[6]])
		end := at7 + uint32(t.lengths[c[7]])
		s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7] = length, at1, at2, at3, at4, at5, at6, at7
		t.put(out, length, c[0])
		t.put(out, at1, c[1])
		t.put(out, at2, c[2])
		t.put(out, at3, c[3])
		t.put(out, at4, c[4])
		t.put(out, at5, c[5])
		t.put(out, at6, c[6])
		t.put(out, at7, c[7])
		length = end
	}
	return i, length
}

// put writes all eight bytes of a symbol. That is in bounds, because each earlier code took at most its own eight.
func (t *Table) put(out unsafe.Pointer, at uint32, code byte) {
	binary.LittleEndian.PutUint64((*[symbolBytes]byte)(unsafe.Add(out, at))[:], t.symbols[code])
}

// hasEscape reports whether any of eight codes has all its bits set.
func hasEscape(codes []byte) bool {
	word := binary.LittleEndian.Uint64(codes)
	return (^word-0x0101010101010101)&word&0x8080808080808080 != 0
}
