package thumbnail

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"

	"github.com/bep/imagemeta"
	"golang.org/x/image/webp"

	"github.com/lance-flight/lance-flight/internal/mediatype"
)

// An image with more pixels than maxPixels, or a longer side than maxSide, is not decoded.
const (
	maxPixels = 80_000_000
	maxSide   = 1<<16 - 1
)

var (
	errNotAnImage = errors.New("not a JPEG, PNG, GIF or WebP image")
	errTooLarge   = errors.New("the image is too large to decode")
)

type format struct {
	config   func(io.Reader) (image.Config, error)
	decode   func(data []byte) (image.Image, error)
	metadata imagemeta.ImageFormat
	// pixelBytes is the most that decode allocates for each pixel of an image that config has accepted.
	pixelBytes func(head []byte, config image.Config) float64
}

var formats = map[string]format{
	"image/jpeg": {jpeg.DecodeConfig, decodeJPEG, imagemeta.JPEG, jpegPixelBytes},
	"image/png":  {png.DecodeConfig, decodePNG, imagemeta.PNG, pngPixelBytes},
	"image/gif":  {gif.DecodeConfig, decodeGIF, imagemeta.GIF, gifPixelBytes},
	"image/webp": {webp.DecodeConfig, decodeWebP, imagemeta.WebP, webpPixelBytes},
}

// A header is what an image's first bytes say of it.
type header struct {
	format
	size        image.Point
	decodeBytes int64
}

// readHeader fails with io.ErrUnexpectedEOF if it needs more of the image.
func readHeader(head []byte) (h header, err error) {
	defer recoverInto(&err)
	format, known := formats[mediatype.OfContent(head)]
	if !known {
		return header{}, errNotAnImage
	}
	config, err := format.config(bytes.NewReader(head))
	switch width, height := config.Width, config.Height; {
	case err != nil:
		return header{}, err
	case min(width, height) < 1:
		return header{}, errNotAnImage
	case max(width, height) > maxSide || int64(width)*int64(height) > maxPixels:
		return header{}, errTooLarge
	}
	// Decoders round an image up to whole blocks.
	const block = 32
	padded := float64(config.Width+block) * float64(config.Height+block)
	return header{format, image.Pt(config.Width, config.Height), int64(padded * format.pixelBytes(head, config))}, nil
}

func jpegPixelBytes(head []byte, config image.Config) float64 {
	const coefficientBytes, convertedBytes = 4, 4
	total, progressive := jpegFrame(head)
	if progressive {
		total += coefficientBytes * total
	}
	if config.ColorModel != color.YCbCrModel && config.ColorModel != color.GrayModel {
		total += convertedBytes
	}
	return total
}

// jpegFrame finds what image.Config leaves out. If the segments are out of line it assumes the worst.
func jpegFrame(head []byte) (samplesPerPixel float64, progressive bool) {
	const baselineFrame, progressiveFrame, startOfImage, firstComponent = 0xc0, 0xc2, 0xd8, 10
	for rest := head[2:]; len(rest) > firstComponent && rest[0] == 0xff; {
		marker, end := rest[1], 2+int(binary.BigEndian.Uint16(rest[2:]))
		hasLength := marker >= baselineFrame && marker != 0xff && (marker < 0xd0 || marker > startOfImage)
		if !hasLength || end > len(rest) {
			break
		}
		if marker > progressiveFrame {
			rest = rest[end:]
			continue
		}
		var all, most byte
		for i := firstComponent + 1; i < end; i += 3 {
			samples := (rest[i] >> 4) * (rest[i] & 0xf)
			all += samples
			most = max(most, samples)
		}
		return float64(all) / float64(most), marker == progressiveFrame
	}
	return 4, true
}

func pngPixelBytes(head []byte, config image.Config) float64 {
	const bitDepth, interlaceMethod = 24, 28
	total := 4.0 // even for grey, which a later chunk can give a transparent value
	if _, paletted := config.ColorModel.(color.Palette); paletted {
		total = 1
	} else if head[bitDepth] == 16 {
		total = 8
	}
	if head[interlaceMethod] != 0 {
		total *= 2
	}
	return total
}

// gifPixelBytes allows for the copy that undoes interlacing.
func gifPixelBytes([]byte, image.Config) float64 { return 2 }
