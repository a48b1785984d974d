package thumbnail

import (
	"bytes"
	"image"
	"image/jpeg"
	"image/png"
)

// A tile of up to tileSquare pixels aims at tileBytes, so that 50 of them come to less than 2 MB. A larger one aims at
// as much for each pixel.
const tileSquare, tileBytes = 400, 36 << 10

// qualities are tried in turn. Most photos fit at the first.
var qualities = []int{85, 75, 60, 45, 30, 15}

// encode writes a PNG where there is transparency, and for a drawing that is small as one. The rest become JPEGs.
func encode(m *image.RGBA, square int, mayBeDrawing bool) (*Thumbnail, error) {
	side := max(square, tileSquare)
	target := int(tileBytes * int64(side*side) / (tileSquare * tileSquare))
	var out bytes.Buffer
	if opaque := m.Opaque(); !opaque || mayBeDrawing {
		if err := png.Encode(&out, m); err != nil {
			return nil, err
		}
		if !opaque || out.Len() <= target {
			return &Thumbnail{"image/png", bytes.Clone(out.Bytes())}, nil
		}
	}
	for _, quality := range qualities {
		out.Reset()
		if err := jpeg.Encode(&out, m, &jpeg.Options{Quality: quality}); err != nil {
			return nil, err
		}
		if out.Len() <= target {
			break
		}
	}
	return &Thumbnail{"image/jpeg", bytes.Clone(out.Bytes())}, nil
}
