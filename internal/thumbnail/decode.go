package thumbnail

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math"

	"golang.org/x/image/webp"
)

const (
	// maxJPEGScans is far past what an encoder writes. A scan of a few bytes can cost a pass over every pixel.
	maxJPEGScans    = 500
	webpHeaderBytes = 12
)

// recoverInto is deferred around decoders, so that an image that makes one panic is just a damaged image.
func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the decoder panicked: %v", cause)
	}
}

func decodeJPEG(data []byte) (image.Image, error) {
	if _, progressive := jpegFrame(data); progressive && bytes.Count(data, []byte("\xff\xda")) > maxJPEGScans {
		return nil, errors.New("the image has too many scans")
	}
	return jpeg.Decode(bytes.NewReader(data))
}

func decodePNG(data []byte) (image.Image, error) { return png.Decode(bytes.NewReader(data)) }

// decodeGIF returns the first frame, which may cover only a part of the image.
func decodeGIF(data []byte) (image.Image, error) { return gif.Decode(bytes.NewReader(data)) }

func decodeWebP(data []byte) (image.Image, error) {
	decoded, err := webp.Decode(bytes.NewReader(data))
	switch lossy := decoded.(type) {
	case *image.YCbCr:
		toFullRange(lossy)
	case *image.NYCbCrA:
		toFullRange(&lossy.YCbCr)
	}
	return decoded, err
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
