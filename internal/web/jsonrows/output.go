package jsonrows

import (
	"bufio"
	"encoding/base64"
	"math"
	"strconv"
	"unicode/utf8"
)

// output writes JSON tokens. A bufio.Writer remembers its first error, so
// Writer.Write checks once for each batch.
type output struct {
	to *bufio.Writer
	// bareWords leaves NaN and the infinities without quotes.
	bareWords bool
}

func (o output) text(s string)  { _, _ = o.to.WriteString(s) }
func (o output) bytes(b []byte) { _, _ = o.to.Write(b) }

func (o output) int(n int64)   { o.bytes(strconv.AppendInt(o.to.AvailableBuffer(), n, 10)) }
func (o output) uint(n uint64) { o.bytes(strconv.AppendUint(o.to.AvailableBuffer(), n, 10)) }

// float spells the three values that JSON has no number for as strings, keeping them apart from null.
func (o output) float(f float64, bits int) {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		o.word("NaN")
	case math.IsInf(f, 1):
		o.word("Infinity")
	case math.IsInf(f, -1):
		o.word("-Infinity")
	case size != 0 && (size < 1e-6 || size >= 1e15):
		o.bytes(strconv.AppendFloat(o.to.AvailableBuffer(), f, 'e', -1, bits))
	default:
		number := strconv.AppendFloat(o.to.AvailableBuffer(), f, 'f', -1, bits)
		if f == math.Trunc(f) {
			number = append(number, ".0"...) // so that typed readers see one type down a column
		}
		o.bytes(number)
	}
}

func (o output) word(s string) {
	if o.bareWords {
		o.text(s)
	} else {
		o.string(s)
	}
}

// base64 encodes piece by piece, so that a large blob is never held twice.
func (o output) base64(data []byte) {
	const piece = 3 << 10
	o.text(`"`)
	for len(data) > 0 {
		if o.to.Available() < base64.StdEncoding.EncodedLen(min(len(data), piece)) && o.to.Flush() != nil {
			return
		}
		n := min(len(data), piece)
		o.bytes(base64.StdEncoding.AppendEncode(o.to.AvailableBuffer(), data[:n]))
		data = data[n:]
	}
	o.text(`"`)
}

// string replaces bytes that are not UTF-8, which would make the whole answer unreadable.
func (o output) string(s string) {
	const hex = "0123456789abcdef"
	o.text(`"`)
	plainFrom := 0
	for at, r := range s {
		if r >= ' ' && r != '"' && r != '\\' && r != utf8.RuneError {
			continue
		}
		o.text(s[plainFrom:at])
		_, width := utf8.DecodeRuneInString(s[at:])
		plainFrom = at + width
		switch r {
		case utf8.RuneError:
			o.text(`\ufffd`)
		case '"', '\\':
			o.bytes(append(o.to.AvailableBuffer(), '\\', byte(r)))
		case '\n':
			o.text(`\n`)
		default:
			o.bytes(append(o.to.AvailableBuffer(), '\\', 'u', '0', '0', hex[r>>4], hex[r&0xf]))
		}
	}
	o.text(s[plainFrom:])
	o.text(`"`)
}
