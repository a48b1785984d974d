package scan

import (
	"context"
	"strings"

	"github.com/lance-flight/lance-flight/internal/lance"
)

// weightKey is one blob column of a data file.
type weightKey struct {
	dataset, file string
	field         lance.FieldID
}

// weight is what a column's blobs take outside their data file.
type weight uint64

// MemorySize is that of the key too.
func (weight) MemorySize() int64 { return 256 }

func (f Fragment) weightKeys() (keys []weightKey) {
	for field := range f.table.Manifest.Schema.Walk() {
		if !field.IsBlob() {
			continue
		}
		if file := f.FileWith(field.ID); file != nil {
			keys = append(keys, weightKey{f.table.Name, file.Path, field.ID})
		}
	}
	return keys
}

// KnownBlobFileBytes is BlobFileBytes without I/O. It reports false unless the answer is at hand.
func (f Fragment) KnownBlobFileBytes() (bytes uint64, known bool) {
	for _, key := range f.weightKeys() {
		column, known := f.table.engine.weights.Get(key)
		if !known {
			return 0, false
		}
		bytes += uint64(column)
	}
	return bytes, true
}

// BlobFileBytes returns about how much the blobs that a fragment owns take outside its data files.
func (f Fragment) BlobFileBytes(ctx context.Context) (bytes uint64, err error) {
	if bytes, known := f.KnownBlobFileBytes(); known {
		return bytes, nil
	}
	type blobFile struct {
		field lance.FieldID
		id    uint32
		uri   string
	}
	// Rows that share a blob name it many times, but never more of a file than there is.
	type use struct{ named, end uint64 }
	uses := map[blobFile]use{}
	err = f.EachDescriptor(ctx, func(in *Locator, _ uint32, d lance.Descriptor) error {
		if d.Kind != lance.Inline && d.Kind != lance.External {
			file := blobFile{in.Field.ID, d.ID, strings.Clone(d.URI)}
			uses[file] = use{uses[file].named + d.Size, max(uses[file].end, d.Position+d.Size)}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	columns := map[lance.FieldID]uint64{}
	for file, used := range uses {
		columns[file.field] += min(used.named, used.end)
	}
	for _, key := range f.weightKeys() {
		f.table.engine.weights.Put(key, weight(columns[key.field]))
		bytes += columns[key.field]
	}
	return bytes, nil
}
