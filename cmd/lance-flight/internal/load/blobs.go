package load

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/location"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/wire"
)

// What stands for a blob in a signature, beside its hash and its reference.
const (
	nullBlob    = "null"
	storedOnly  = "stored only"
	sourceOnly  = "source only"
	copiedFrom  = "copied from the URI that its row names"
	ofAnySize   = "a local file"
	hashingRows = 256
)

// trait is something that is true of a blob in a group, such as its size.
type trait struct {
	group *group
	text  string
}

// blobComparison signs the blobs of one column, each in the cheapest way that tells it from the others of its group.
type blobComparison struct {
	*comparison
	column string
	// ours holds the traits of the sources' blobs, and shared those that a stored blob has too.
	ours, shared map[trait]bool
	// referring and doubtful are the stored rows that their descriptors did not settle.
	referring, doubtful []*storedRow
}

func (c *comparison) signBlobs(ctx context.Context, column string) error {
	b := blobComparison{comparison: c, column: column, ours: map[trait]bool{}, shared: map[trait]bool{}}
	if err := b.gatherTraits(); err != nil {
		return err
	}
	if c.Adds(column) {
		for _, row := range c.openStored() {
			row.sign(nullBlob)
		}
		return b.signSources(ctx)
	}
	if err := b.read(ctx, c.openStored(), wire.BlobDescriptors, b.signDescriptor); err != nil {
		return err
	}
	if err := b.read(ctx, b.referring, wire.BlobSource, b.signReference); err != nil {
		return err
	}
	if err := b.read(ctx, b.doubtful, wire.BlobSHA256, b.signHash); err != nil {
		return err
	}
	return b.signSources(ctx)
}

func (s *signature) sign(blob string) { s.blobs = s.blobs.with(blob) }

func referenceOf(uri string, position, size uint64) string {
	place, _ := location.Parse(uri) // The server names the fault of a URI when it is sent.
	return fmt.Sprint(place, position, size)
}

func (c content) reference() string {
	if c.member {
		return referenceOf(c.uri, uint64(c.offset), uint64(c.size))
	}
	return referenceOf(c.uri, 0, 0)
}

func (b *blobComparison) gatherTraits() error {
	for row := range eachRow(b.openRuns()) {
		c := row.content(b.column)
		if c.canBeHashed() {
			b.ours[trait{row.group, ofAnySize}] = true
			b.ours[trait{row.group, fmt.Sprint(c.size)}] = true
		}
		switch {
		case c.ingested && row.sheet.column(b.column).named:
			b.ours[trait{row.group, copiedFrom}] = true
		case c.ingested && row.group.anonymous:
			return InputError{fmt.Errorf("%s may be in %q already, which keeps neither a key nor the URI %q; "+
				"name a key with --on, or add all rows with --upload NAME", row.place(), b.dataset.Name(), c.uri)}
		case c.uri != "":
			b.ours[trait{row.group, c.reference()}] = true
		}
	}
	return nil
}

// read visits the blobs of stored rows in some form. One that cannot be read is null, and so is worth replacing.
func (b *blobComparison) read(ctx context.Context, rows []*storedRow, form wire.BlobForm,
	visit func(row *storedRow, blobs arrow.Array, i int),
) error {
	options := client.ScanOptions{Columns: []string{b.column}, Blobs: form, NullOnError: form != wire.BlobDescriptors}
	return b.scanStored(ctx, rows, options, func(rows []*storedRow, batch arrow.RecordBatch) {
		for i, row := range rows {
			switch {
			case batch.Column(0).IsValid(i):
				visit(row, batch.Column(0), i)
			case options.NullOnError:
				row.sign(storedOnly)
			default:
				row.sign(nullBlob)
			}
		}
	})
}

func numberAt(values arrow.Array, i int) uint64 {
	if values.IsNull(i) {
		return 0
	}
	return values.(*array.Uint64).Value(i)
}

// shares reports whether a source's blob has this trait of a stored one, and remembers that.
func (b *blobComparison) shares(row *storedRow, text string) bool {
	t := trait{row.group, text}
	if b.ours[t] {
		b.shared[t] = true
	}
	return b.ours[t]
}

func (b *blobComparison) signDescriptor(row *storedRow, descriptors arrow.Array, i int) {
	switch {
	case tabular.ChildOf(descriptors, "kind").(*array.Uint8).Value(i) == uint8(lance.External):
		b.referring = append(b.referring, row)
	case b.shares(row, copiedFrom):
		row.sign(copiedFrom)
	case b.shares(row, fmt.Sprint(numberAt(tabular.ChildOf(descriptors, "size"), i))):
		b.doubtful = append(b.doubtful, row)
	default:
		row.sign(storedOnly)
	}
}

func (b *blobComparison) signReference(row *storedRow, sources arrow.Array, i int) {
	position, size := numberAt(tabular.ChildOf(sources, "position"), i), numberAt(tabular.ChildOf(sources, "size"), i)
	switch reference := referenceOf(tabular.TextAt(tabular.ChildOf(sources, "uri"), i), position, size); {
	case b.shares(row, reference):
		row.sign(reference)
	case b.shares(row, ofAnySize):
		b.doubtful = append(b.doubtful, row)
	default:
		row.sign(storedOnly)
	}
}

func (b *blobComparison) signHash(row *storedRow, hashes arrow.Array, i int) {
	row.sign(tabular.TextAt(hashes, i))
}

func (b *blobComparison) signSources(ctx context.Context) error {
	var doubtful []*sourceRow
	for row := range eachRow(b.openRuns()) {
		shared := func(text string) bool { return b.shared[trait{row.group, text}] }
		switch c := row.content(b.column); {
		case c.isNull():
			row.sign(nullBlob)
		case c.uri != "" && shared(c.reference()):
			row.sign(c.reference())
		case c.ingested && shared(copiedFrom):
			row.sign(copiedFrom)
		case c.canBeHashed() && (shared(ofAnySize) || shared(fmt.Sprint(c.size))):
			doubtful = append(doubtful, row)
		default:
			row.sign(sourceOnly)
		}
	}
	chunks := slices.Collect(slices.Chunk(doubtful, min(len(doubtful)/b.options.Jobs+1, hashingRows)))
	return parallel.Each(ctx, len(chunks), b.options.Jobs, func(ctx context.Context, i int) error {
		contents := make([]content, len(chunks[i]))
		for j, row := range chunks[i] {
			contents[j] = row.content(b.column)
		}
		sums, err := b.hashContents(ctx, contents)
		for j, sum := range sums {
			chunks[i][j].sign(sum)
		}
		return err
	})
}
