package thumbnail

import (
	"bytes"
	"image"

	"github.com/bep/imagemeta"
)

// An orientation says how to make a stored image upright: mirror it first, and then swap its axes.
type orientation struct{ mirrorX, mirrorY, transpose bool }

// orientations has those of EXIF by their number.
var orientations = map[uint16]orientation{
	2: {mirrorX: true},
	3: {mirrorX: true, mirrorY: true},
	4: {mirrorY: true},
	5: {transpose: true},
	6: {mirrorY: true, transpose: true},
	7: {mirrorX: true, mirrorY: true, transpose: true},
	8: {mirrorX: true, transpose: true},
}

// readOrientation takes an image with damaged metadata to be upright, as viewers do.
func readOrientation(data []byte, format imagemeta.ImageFormat) orientation {
	if format == imagemeta.WebP {
		// Some writers start the chunk as a JPEG's segment starts, which the library does not expect.
		data = bytes.TrimPrefix(webpChunk(data, "EXIF"), []byte("Exif\x00\x00"))
		format = imagemeta.TIFF
	}
	var number uint16
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: bytes.NewReader(data), ImageFormat: format, Sources: imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool {
			return tag.Namespace == "IFD0" && tag.Tag == "Orientation"
		},
		HandleTag: func(tag imagemeta.TagInfo) error {
			number, _ = tag.Value.(uint16)
			return imagemeta.ErrStopWalking
		},
	})
	return orientations[number]
}

func (o orientation) apply(stored *image.RGBA) *image.RGBA {
	if o == (orientation{}) {
		return stored
	}
	size := stored.Rect.Size()
	upright := image.NewRGBA(image.Rectangle{Max: o.swap(size)})
	for y := range size.Y {
		for x := range size.X {
			to := image.Pt(x, y)
			if o.mirrorX {
				to.X = size.X - 1 - x
			}
			if o.mirrorY {
				to.Y = size.Y - 1 - y
			}
			to = o.swap(to)
			upright.SetRGBA(to.X, to.Y, stored.RGBAAt(x, y))
		}
	}
	return upright
}

func (o orientation) swap(p image.Point) image.Point {
	if o.transpose {
		return image.Pt(p.Y, p.X)
	}
	return p
}
