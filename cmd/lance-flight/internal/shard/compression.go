package shard

import (
	"bufio"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"
)

var tarName = regexp.MustCompile(`(?i)\.(tar(\.(gz|bz2|xz|lzma|zst|zstd|lz4))?|tgz|tbz2?|txz|tzst)$`)

// IsTar reports whether a file is named as a tar is, compressed or not.
func IsTar(name string) bool { return tarName.MatchString(name) }

type decoder func(io.Reader) (io.Reader, error)

// decoders holds each compression by its first bytes. Each but LZMA reads streams that were joined, too.
var decoders = map[string]decoder{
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

func decoderOf(file *os.File) decoder {
	const tarMagicOffset = 257
	block := make([]byte, blockBytes)
	_, _ = file.ReadAt(block, 0)
	head := string(block)
	for magic, decode := range decoders {
		// A plain tar starts with a member's name, which may be anything.
		if strings.HasPrefix(head, magic) && !strings.HasPrefix(head[tarMagicOffset:], "ustar") {
			return decode
		}
	}
	return nil
}

// IsCompressed reports whether a tar must be expanded before it is read.
func IsCompressed(file *os.File) bool { return decoderOf(file) != nil }

// Expand writes out a compressed tar.
func Expand(ctx context.Context, to io.Writer, file *os.File) error {
	compressed := bufio.NewReaderSize(file, 1<<16)
	expanded, err := decoderOf(file)(compressed)
	for err == nil && ctx.Err() == nil {
		_, err = io.CopyN(to, expanded, 16<<20)
	}
	_, isFileError := errors.AsType[*os.PathError](err)
	switch {
	case err == nil, (errors.Is(err, io.EOF) || errors.Is(err, gzip.ErrHeader)) && isPadding(compressed):
		return ctx.Err()
	case isFileError:
		return fmt.Errorf("expanding it into the temporary folder: %w", errors.Unwrap(err))
	}
	return fmt.Errorf("it was cut short or is damaged (%w); fetch it again", err)
}

// isPadding reports whether only zeros are left, with which BSD tar fills its last block.
func isPadding(rest *bufio.Reader) bool {
	for {
		if b, err := rest.ReadByte(); err != nil || b != 0 {
			return errors.Is(err, io.EOF)
		}
	}
}
