package tabular

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/pierrec/lz4/v4"
)

func init() {
	codecs := compress.Codecs
	for _, name := range []compress.Compression{codecs.Snappy, codecs.Gzip, codecs.Brotli, codecs.Zstd, codecs.Lz4Raw} {
		codec, _ := compress.GetCodec(name) // The library has them all.
		compress.RegisterCodec(name, emptyPages{codec})
	}
	raw, _ := compress.GetCodec(codecs.Lz4Raw)
	compress.RegisterCodec(codecs.Lz4, legacyLZ4{raw})
}

// emptyPages reads a version 2 page that has only nulls, whose values are no bytes at all although it is compressed.
type emptyPages struct{ compress.Codec }

func (c emptyPages) DecodeWithError(page, compressed []byte) ([]byte, error) {
	if len(compressed) == 0 {
		return page[:0], nil
	}
	return compress.Decode(c.Codec, page, compressed)
}

// legacyLZ4 reads the codec that writers took to mean two things: Hadoop's frames, or one bare block.
type legacyLZ4 struct{ compress.Codec }

func (c legacyLZ4) DecodeWithError(page, compressed []byte) ([]byte, error) {
	if decodeHadoopFrames(page, compressed) {
		return page, nil
	}
	return compress.Decode(c.Codec, page, compressed)
}

// decodeHadoopFrames reports whether the page is exactly a run of blocks, each after its two sizes.
func decodeHadoopFrames(page, compressed []byte) bool {
	const header = 8
	for len(compressed) >= header {
		plain, packed := binary.BigEndian.Uint32(compressed), binary.BigEndian.Uint32(compressed[4:])
		compressed = compressed[header:]
		if int64(plain) > int64(len(page)) || int64(packed) > int64(len(compressed)) {
			return false
		}
		if n, err := lz4.UncompressBlock(compressed[:packed], page[:plain]); err != nil || n != int(plain) {
			return false
		}
		page = page[plain:]
		compressed = compressed[packed:]
	}
	return len(page) == 0 && len(compressed) == 0
}
