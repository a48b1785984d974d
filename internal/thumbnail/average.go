package thumbnail

import (
	"image"
	"image/color"
	"image/draw"
)

// An averager averages blocks of any kind of image. Colours are premultiplied, so transparent ones do not show.
type averager struct {
	scaling
	source image.Image
	row    *image.RGBA
	sums   []uint32 // of each column's channels
}

func newAverager(s scaling, source image.Image) *averager {
	row := image.NewRGBA(image.Rect(0, 0, s.from.X, 1))
	return &averager{scaling: s, source: source, row: row, sums: make([]uint32, len(row.Pix))}
}

// average writes a pixel for each block of one row of blocks.
func (a *averager) average(blockRow int, out []byte) {
	top, bottom := span(blockRow, a.block.Y, a.blocks.Y, a.from.Y)
	clear(a.sums)
	if photo, ok := a.source.(*image.YCbCr); ok && photo.Rect == (image.Rectangle{Max: a.from}) {
		a.averagePlanes(photo, top, bottom, out)
	} else {
		a.averagePixels(top, bottom, out)
	}
}

func (a *averager) averagePixels(top, bottom int, out []byte) {
	for y := top; y < bottom; y++ {
		clear(a.row.Pix) // A frame may leave some uncovered.
		draw.Draw(a.row, a.row.Rect, a.source, image.Pt(0, y), draw.Src)
		accumulate(a.sums, a.row.Pix)
	}
	for x := range a.blocks.X {
		left, right := span(x, a.block.X, a.blocks.X, a.from.X)
		count := uint32((right - left) * (bottom - top))
		for channel := range rgbaBytes {
			sum := count / 2
			for i := left; i < right; i++ {
				sum += a.sums[i*rgbaBytes+channel]
			}
			out[x*rgbaBytes+channel] = byte(sum / count)
		}
	}
}

// averagePlanes converts each block to RGB rather than each pixel, which would take half as long as decoding does.
func (a *averager) averagePlanes(photo *image.YCbCr, top, bottom int, out []byte) {
	width, chromaWidth := a.from.X, photo.COffset(a.from.X-1, 0)+1
	lumas, blues, reds := a.sums, a.sums[width:], a.sums[2*width:]
	for y := top; y < bottom; y++ {
		accumulate(lumas, photo.Y[photo.YOffset(0, y):][:width])
		accumulate(blues, photo.Cb[photo.COffset(0, y):][:chromaWidth])
		accumulate(reds, photo.Cr[photo.COffset(0, y):][:chromaWidth])
	}
	for x := range a.blocks.X {
		left, right := span(x, a.block.X, a.blocks.X, width)
		count := uint32((right - left) * (bottom - top))
		luma, blue, red := count/2, count/2, count/2
		for i := left; i < right; i++ {
			chroma := photo.COffset(i, 0)
			luma += lumas[i]
			blue += blues[chroma]
			red += reds[chroma]
		}
		r, g, b := color.YCbCrToRGB(byte(luma/count), byte(blue/count), byte(red/count))
		copy(out[x*rgbaBytes:], []byte{r, g, b, 0xff})
	}
}

func accumulate(sums []uint32, samples []byte) {
	sums = sums[:len(samples)]
	for i, sample := range samples {
		sums[i] += uint32(sample)
	}
}

// span returns the pixels of the i-th block along an axis. The last block takes what is left.
func span(i, block, blocks, pixels int) (start, end int) {
	if i == blocks-1 {
		return i * block, pixels
	}
	return i * block, (i + 1) * block
}
