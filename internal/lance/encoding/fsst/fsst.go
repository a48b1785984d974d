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
	// In bounds, because each earlier code took at most its own eight bytes of out.
	put := func(code byte, start *uint32, at uint32) uint32 {
		*start = at
		*(*uint64)(unsafe.Add(base, at)) = t.symbols[code]
		return at + uint32(t.lengths[code])
	}
	length := uint32(0)
	for i := 0; i < len(codes); i++ {
		for ; i+8 < len(codes) && !hasEscape(binary.LittleEndian.Uint64(codes[i:])); i += 8 {
			c, s := (*[8]byte)(codes[i:]), (*[8]uint32)(starts[i:])
			length = put(c[0], &s[0], length)
			length = put(c[1], &s[1], length)
			length = put(c[2], &s[2], length)
			length = put(c[3], &s[3], length)
			length = put(c[4], &s[4], length)
			length = put(c[5], &s[5], length)
			length = put(c[6], &s[6], length)
			length = put(c[7], &s[7], length)
		}
		for ; i < len(codes) && codes[i] != escape; i++ {
			length = put(codes[i], &starts[i], length)
		}
		if i < len(codes) {
			starts[i] = length
			i++
		}
		if i < len(codes) {
			starts[i] = length
			out[length] = codes[i]
			length++
		}
	}
	starts[len(codes)] = length
	return int(length)
}

// hasEscape reports whether any of eight codes has all its bits set.
func hasEscape(codes uint64) bool { return (^codes-0x0101010101010101)&codes&0x8080808080808080 != 0 }
