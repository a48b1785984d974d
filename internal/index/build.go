// Package index reads and writes the files of Lance's indexes. It turns a condition or a vector into rows.
package index

import (
	"context"
	"errors"
	"os"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/wire"
)

// Build is what a builder is given to write one segment.
type Build struct {
	// Column is the dotted name of Field, for messages.
	Column string
	Field  *lance.Field
	// Metric is l2, cosine or dot for an index of vectors.
	Metric string
	// Details are those of the index that is being built again, if it is.
	Details []byte
	// Model, if set, is a segment of vectors that stays. The new one shares its centroids and its quantizer, without
	// which Lance would not merge the two.
	Model *Segment
	// Format is that of the files.
	Format       string
	StableRowIDs bool
	RowCount     uint64
	// Rows visits the live rows in the order of their addresses, and may be called again. Without stable row ids, ids
	// are the addresses. Nothing that it passes outlives the visit.
	Rows func(ctx context.Context, visit func(values arrow.Array, addresses, ids []uint64) error) error
	// Account is for the builder's own memory. Rows draws on it too.
	Account *budget.Account
	// Create starts a file in the segment's folder. The builder closes it, and the caller tidies up after a failure.
	Create func(ctx context.Context, name string) (*blobstore.Writer, error)
}

// ErrUnfitModel says that a build cannot use its Model, so the whole index must be trained again.
var ErrUnfitModel = errors.New("the index's model does not fit the new rows")

// Builder writes one type of index.
type Builder struct {
	// Vectors is set if it is for search, and takes a metric. Its files then hold row ids, and otherwise addresses.
	Vectors bool
	// Check refuses, with BAD_REQUEST, a column that it cannot index.
	Check func(column string, field *lance.Field) error
	Write func(ctx context.Context, b *Build) (lance.IndexLayout, error)
}

// Builders are by the type's name in the protocol.
var Builders = map[string]Builder{
	wire.BTree:   {Check: checkScalar, Write: writeBTree},
	wire.Bitmap:  {Check: checkScalar, Write: writeBitmap},
	wire.IVFFlat: ivfBuilder(wire.IVFFlat),
	wire.IVFPQ:   ivfBuilder(wire.IVFPQ),
	wire.IVFSQ:   ivfBuilder(wire.IVFSQ),
}

// Spill returns an empty file for what does not fit in memory. It has no name, so it is gone once it is closed.
func Spill() (*os.File, error) {
	file, err := os.CreateTemp("", "lance-flight-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
