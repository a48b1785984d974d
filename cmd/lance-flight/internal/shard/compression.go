package shard

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/compression"
)

var tarName = regexp.MustCompile(`(?i)\.(tar|tgz|tbz2?|txz|tzst)$`)

// IsTar reports whether a file is named as a tar is, compressed or not.
func IsTar(name string) bool { return tarName.MatchString(compression.PlainName(name)) }

func decoderOf(file *os.File) compression.Decoder {
	const tarMagicOffset = 257
	block := make([]byte, blockBytes)
	_, _ = file.ReadAt(block, 0)
	if strings.HasPrefix(string(block[tarMagicOffset:]), "ustar") {
		return nil // A plain tar starts with a member's name, which may be anything.
	}
	return compression.DecoderOf(block)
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
