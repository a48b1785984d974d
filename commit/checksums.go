package commit

import "context"

// Checksum describes the bytes of one object as they were written.
type Checksum struct {
	Size   uint64 `json:"size"`
	CRC32C uint32 `json:"crc32c"`
}

// Checksums describe a data file and its sidecars. They are removed with the last of these.
type Checksums struct {
	Data Checksum `json:"data"`
	// Sidecars[i] is that of blob id i+1.
	Sidecars []Checksum `json:"sidecars,omitempty"`
}

func checksumsPath(stem string) string { return checksumsDir + "/" + stem + recordSuffix }

// WriteChecksums records the checksums of the data file with a stem of a draft.
func (l *Log) WriteChecksums(ctx context.Context, stem string, sums Checksums) error {
	return l.store.Put(ctx, l.Key(checksumsPath(stem)), encodeRecord(sums))
}

// Checksums returns what was recorded for the data file with that stem, or nil, as for a file that Lance wrote.
func (l *Log) Checksums(ctx context.Context, stem string) (*Checksums, error) {
	if _, _, ours := parseStem(stem); !ours {
		return nil, nil
	}
	return readRecord[Checksums](ctx, l, checksumsPath(stem))
}
