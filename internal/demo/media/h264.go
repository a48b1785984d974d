package media

import (
	"bytes"
	"image"
	"image/color"
	"math/bits"
)

// encoder writes the simplest H.264 that every browser plays: a macroblock is
// either stored raw (I_PCM) or, if it has not changed, skipped.
type encoder struct {
	width, height int
	previous      *image.RGBA
	frameNumber   uint // since the last key frame
	keyFrames     uint
}

const (
	macroblock = 16

	baselineProfile    = 66
	profileConstraints = 0xc0
	level41            = 41

	// First bytes of network units: a reference priority and a type.
	unitPredicted = 0x41
	unitKeyFrame  = 0x65
	unitSequence  = 0x67
	unitPicture   = 0x68

	slicePredicted, sliceIntra           = 5, 7
	rawInPredictedSlice, rawInIntraSlice = 30, 25
)

func newEncoder(width, height int) *encoder {
	return &encoder{width: width, height: height, previous: image.NewRGBA(image.Rect(0, 0, width, height))}
}

func (e *encoder) sequenceParameters() []byte {
	var w bitWriter
	w.bits(baselineProfile<<16|profileConstraints<<8|level41, 24)
	w.golomb(0)  // parameter set id
	w.golomb(4)  // frame numbers have 4+4 bits
	w.golomb(2)  // frames are shown in the order they are decoded
	w.golomb(1)  // one reference frame
	w.bits(0, 1) // no gaps in frame numbers
	w.golomb(uint(e.width/macroblock - 1))
	w.golomb(uint(e.height/macroblock - 1))
	w.bits(0b1100, 4) // progressive, 8x8 inference, no cropping, no usability data
	return w.unit(unitSequence)
}

func (e *encoder) pictureParameters() []byte {
	var w bitWriter
	w.bits(0b11, 2)  // both parameter set ids are 0
	w.bits(0b00, 2)  // variable-length coding, no field order
	w.bits(0b111, 3) // one slice group, one reference in each list
	w.bits(0b000, 3) // no weighted prediction
	w.bits(0b111, 3) // default quantisers
	w.bits(0b100, 3) // slices control deblocking
	return w.unit(unitPicture)
}

// encode returns one frame as one network unit. The first must be a key frame.
func (e *encoder) encode(frame *image.RGBA, key bool) []byte {
	var w bitWriter
	unit := e.sliceHeader(&w, key)
	skipped := uint(0)
	for y := 0; y < e.height; y += macroblock {
		for x := 0; x < e.width; x += macroblock {
			switch {
			case key:
				w.golomb(rawInIntraSlice)
			case e.unchanged(frame, x, y):
				skipped++
				continue
			default:
				w.golomb(skipped)
				w.golomb(rawInPredictedSlice)
				skipped = 0
			}
			w.aligned(rawMacroblock(frame, x, y))
		}
	}
	if skipped > 0 {
		w.golomb(skipped)
	}
	copy(e.previous.Pix, frame.Pix)
	e.frameNumber++
	return w.unit(unit)
}

func (e *encoder) sliceHeader(w *bitWriter, key bool) (unit byte) {
	unit, slice := unitPredicted, uint(slicePredicted)
	if key {
		unit, slice, e.frameNumber = unitKeyFrame, sliceIntra, 0
	}
	w.golomb(0) // first macroblock
	w.golomb(slice)
	w.golomb(0) // picture parameter set
	w.bits(e.frameNumber, 8)
	if key {
		w.golomb(e.keyFrames)
		w.bits(0, 2) // a short-term reference
		e.keyFrames++
	} else {
		w.bits(0, 3) // the default reference, the default list, a sliding window
	}
	w.golomb(0) // no change of quantiser
	w.golomb(1) // no deblocking
	return unit
}

func (e *encoder) unchanged(frame *image.RGBA, left, top int) bool {
	for y := top; y < top+macroblock; y++ {
		from, to := frame.PixOffset(left, y), frame.PixOffset(left+macroblock, y)
		if !bytes.Equal(frame.Pix[from:to], e.previous.Pix[from:to]) {
			return false
		}
	}
	return true
}

// rawMacroblock returns 16x16 luma samples, then 8x8 of each chroma, in video range.
func rawMacroblock(frame *image.RGBA, left, top int) []byte {
	const lumas, chromas = macroblock * macroblock, macroblock * macroblock / 4
	samples := make([]byte, lumas+2*chromas)
	var chromaSums [2 * chromas]int
	for y := range macroblock {
		for x := range macroblock {
			p := frame.RGBAAt(left+x, top+y)
			luma, blue, red := color.RGBToYCbCr(p.R, p.G, p.B)
			samples[y*macroblock+x] = byte(16 + int(luma)*219/255)
			at := y/2*macroblock/2 + x/2
			chromaSums[at] += int(blue)
			chromaSums[chromas+at] += int(red)
		}
	}
	for i, sum := range chromaSums {
		samples[lumas+i] = byte(16 + sum*224/(4*255))
	}
	return samples
}

type bitWriter struct {
	out  []byte
	free int // unused bits in the last byte
}

func (w *bitWriter) bits(value uint, count int) {
	for count--; count >= 0; count-- {
		if w.free == 0 {
			w.out, w.free = append(w.out, 0), 8
		}
		w.free--
		w.out[len(w.out)-1] |= byte(value>>count&1) << w.free
	}
}

// golomb writes an unsigned exponential-Golomb code.
func (w *bitWriter) golomb(value uint) {
	w.bits(value+1, 2*bits.Len(value+1)-1)
}

func (w *bitWriter) aligned(data []byte) {
	w.out, w.free = append(w.out, data...), 0
}

// unit ends the bits and escapes whatever would look like a start code.
func (w *bitWriter) unit(header byte) []byte {
	w.bits(1, 1)
	out := append(make([]byte, 0, len(w.out)+1), header)
	zeros := 0
	for _, b := range w.out {
		if zeros == 2 && b <= 3 {
			out, zeros = append(out, 3), 0
		}
		out = append(out, b)
		if zeros++; b != 0 {
			zeros = 0
		}
	}
	return out
}
