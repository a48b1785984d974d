package thumbnail

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"io"
	"math"

	"golang.org/x/image/webp"
)

const riffHeaderBytes, chunkHeaderBytes = 12, 8

// webpPixelBytes allows for a lossless image, or a lossless alpha plane, unless the file can hold neither.
func webpPixelBytes(head []byte, _ image.Config) float64 {
	if bytes.HasPrefix(head[riffHeaderBytes:], []byte("VP8 ")) {
		return 3
	}
	return 9
}

// webpChunk returns the body of the first chunk of that name, or nil.
func webpChunk(data []byte, name string) []byte {
	for rest := data[riffHeaderBytes:]; len(rest) >= chunkHeaderBytes; {
		body := rest[chunkHeaderBytes:]
		size := int(min(int64(binary.LittleEndian.Uint32(rest[len(name):])), int64(len(body))))
		if bytes.HasPrefix(rest, []byte(name)) {
			return body[:size]
		}
		rest = body[min(size+size%2, len(body)):]
	}
	return nil
}

func decodeWebP(data []byte) (decoded image.Image, err error) {
	still, corner := io.Reader(bytes.NewReader(data)), image.Point{}
	if frame := webpChunk(data, "ANMF"); frame != nil {
		if still, corner, err = stillOf(data, frame); err != nil {
			return nil, err
		}
	}
	decoded, err = webp.Decode(still)
	switch m := decoded.(type) {
	case *image.NRGBA:
		m.Rect = m.Rect.Add(corner)
	case *image.YCbCr:
		m.Rect = m.Rect.Add(corner)
		toFullRange(m)
	case *image.NYCbCrA:
		m.Rect = m.Rect.Add(corner)
		toFullRange(&m.YCbCr)
	}
	return decoded, err
}

// stillOf makes a file of one frame of an animation, which the decoder cannot read. It also says where the frame lies.
func stillOf(data, frame []byte) (still io.Reader, corner image.Point, err error) {
	const frameHeaderBytes, alphaFlag = 16, 1 << 4
	canvas, err := webp.DecodeConfig(bytes.NewReader(data))
	if err != nil || len(frame) < frameHeaderBytes {
		return nil, corner, errors.New("the first frame is damaged")
	}
	field := func(i int) int { return int(binary.LittleEndian.Uint32(frame[3*i:]) & 0xffffff) }
	corner = image.Pt(2*field(0), 2*field(1))
	if corner.X+field(2) >= canvas.Width || corner.Y+field(3) >= canvas.Height {
		return nil, corner, errors.New("the first frame lies outside the image")
	}
	size, chunks := frame[6:12], frame[frameHeaderBytes:]
	var flags byte
	if bytes.HasPrefix(chunks, []byte("ALPH")) {
		flags = alphaFlag
	}
	form := append(append([]byte("WEBPVP8X\x0a\x00\x00\x00"), flags, 0, 0, 0), size...)
	start := binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(len(form)+len(chunks)))
	return io.MultiReader(bytes.NewReader(append(start, form...)), bytes.NewReader(chunks)), corner, nil
}

// toFullRange keeps a lossy WebP from looking washed out: its samples span video's range, and package image takes them
// to span JPEG's.
func toFullRange(m *image.YCbCr) {
	stretch(m.Y, 16, 235)
	stretch(m.Cb, 16, 240)
	stretch(m.Cr, 16, 240)
}

func stretch(samples []byte, low, high float64) {
	var table [256]byte
	for i := range table {
		table[i] = byte(min(max(math.Round((float64(i)-low)*255/(high-low)), 0), 255))
	}
	for i, sample := range samples {
		samples[i] = table[sample]
	}
}
