// Package thumbnail scales images to fit a square, within the memory budget, and keeps the results.
package thumbnail

import (
	"runtime"

	"github.com/bep/imagemeta"
)

// Recipe differs wherever the same image may give a thumbnail of other bytes. Raise its number with any such change.
const Recipe = "1 " + runtime.GOARCH

// A Thumbnail is an encoded image, upright and without metadata.
type Thumbnail struct {
	ContentType string
	Data        []byte
}

// MemorySize is 0 for the nil Thumbnail, which is kept for a blob that has none.
func (t *Thumbnail) MemorySize() int64 {
	if t == nil {
		return 0
	}
	return int64(cap(t.Data))
}

// memory is what render takes, with the image's own bytes.
func (h header) memory(length int64, square int) int64 {
	return length + h.decodeBytes + fit(h.size, square).memory()
}

func (h header) render(data []byte, square int) (_ *Thumbnail, err error) {
	defer recoverInto(&err)
	decoded, err := h.decode(data)
	if err != nil {
		return nil, err
	}
	scaled := fit(h.size, square).apply(decoded)
	return encode(readOrientation(data, h.metadata).apply(scaled), square, h.metadata != imagemeta.JPEG)
}
