package thumbnail

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
)

// maxJPEGScans is far past what an encoder writes. A scan of a few bytes can cost a pass over every pixel.
const maxJPEGScans = 500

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
