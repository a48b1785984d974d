// Package compression knows compressed files by their names and by their first bytes.
package compression

import (
	"compress/bzip2"
	"io"
	"regexp"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"
)

var extension = regexp.MustCompile(`(?i)\.(gz|bz2|xz|lzma|zst|zstd|lz4)$`)

// PlainName returns a file's name without the extension of its compression.
func PlainName(name string) string { return extension.ReplaceAllString(name, "") }

// Decoder expands a stream.
type Decoder func(io.Reader) (io.Reader, error)

// decoders holds each compression by its first bytes. Each but LZMA reads streams that were joined, too.
var decoders = map[string]Decoder{
	"\x1f\x8b":         func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	"BZh":              func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil },
	"\xfd7zXZ\x00":     func(r io.Reader) (io.Reader, error) { return xz.NewReader(r) },
	"\x5d\x00\x00":     func(r io.Reader) (io.Reader, error) { return lzma.NewReader(r) },
	"\x04\x22\x4d\x18": func(r io.Reader) (io.Reader, error) { return lz4.NewReader(r), nil },
	"\x28\xb5\x2f\xfd": decodeZstd,
	"\x50\x2a\x4d\x18": decodeZstd, // the skippable frame that pzstd starts with
}

// decodeZstd starts no goroutine, so its decoder need not be closed.
func decodeZstd(r io.Reader) (io.Reader, error) {
	return zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
}

// DecoderOf returns the decoder of a file that starts so, or nil.
func DecoderOf(head []byte) Decoder {
	for magic, decode := range decoders {
		if strings.HasPrefix(string(head), magic) {
			return decode
		}
	}
	return nil
}
