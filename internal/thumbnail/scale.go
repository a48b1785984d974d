package thumbnail

import (
	"image"

	"golang.org/x/image/draw"
)

const (
	rgbaBytes = 4
	// band is how many rows or columns are filtered at once. The filter takes filterBytes for each of their pixels.
	band, filterBytes = 16, 32
)

// A scaling makes an image smaller in two steps. Averaging blocks of pixels is quick, and stops at twice the final
// size or more, so that the filter that follows leaves no trace of the blocks.
type scaling struct {
	from, block, blocks, to image.Point
}

// fit scales an image to fit a square, and never enlarges it.
func fit(from image.Point, square int) scaling {
	longer := max(from.X, from.Y, square)
	s := scaling{from: from}
	s.to = image.Pt(divide(from.X*square, longer), divide(from.Y*square, longer))
	s.block = image.Pt(max(from.X/(2*s.to.X), 1), max(from.Y/(2*s.to.Y), 1))
	s.blocks = image.Pt(divide(from.X, s.block.X), divide(from.Y, s.block.Y))
	return s
}

// divide rounds to the nearest number of pixels, which is at least one.
func divide(a, b int) int { return max((a+b/2)/b, 1) }

// memory is what it takes to scale an image, and then to turn and encode the result.
func (s scaling) memory() int64 {
	const results, encoderBytes = 5, 2 << 20
	rows := rgbaBytes * (5*s.from.X + band*s.blocks.X)
	filters := 2 * filterBytes * band * (s.to.X + s.blocks.Y)
	return int64(rows + filters + rgbaBytes*s.to.X*(s.blocks.Y+results*s.to.Y) + encoderBytes)
}

// apply filters one axis at a time, in bands, since for a whole image the filter would take more memory than the image.
func (s scaling) apply(source image.Image) *image.RGBA {
	narrow := image.NewRGBA(image.Rect(0, 0, s.to.X, s.blocks.Y))
	averaged := image.NewRGBA(image.Rect(0, 0, s.blocks.X, band))
	blocks := newAverager(s, source)
	across := draw.CatmullRom.NewScaler(s.to.X, band, s.blocks.X, band)
	for top := 0; top < s.blocks.Y; top += band {
		rows := min(band, s.blocks.Y-top)
		for y := range rows {
			blocks.average(top+y, averaged.Pix[y*averaged.Stride:])
		}
		into := image.Rect(0, top, s.to.X, top+rows)
		across.Scale(narrow, into, averaged, image.Rect(0, 0, s.blocks.X, rows), draw.Src, nil)
	}

	scaled := image.NewRGBA(image.Rectangle{Max: s.to})
	down := draw.CatmullRom.NewScaler(band, s.to.Y, band, s.blocks.Y)
	for left := 0; left < s.to.X; left += band {
		right := min(left+band, s.to.X)
		into := image.Rect(left, 0, right, s.to.Y)
		down.Scale(scaled, into, narrow, image.Rect(left, 0, right, s.blocks.Y), draw.Src, nil)
	}
	return scaled
}
