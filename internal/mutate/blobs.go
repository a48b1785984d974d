package mutate

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/ingest"
	"github.com/lance-flight/lance-flight/internal/ingest/convert"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/scan"
)

const (
	// In a bucket a smaller pack is quicker read and packed with others than copied by a request of its own.
	minCopiedPack    = 1 << 20
	maxHeldChecksums = 8 * stepFragments
)

// blobCopier turns stored descriptors into payloads for a new data file.
type blobCopier struct {
	table       *scan.Table
	destination ingest.Destination

	// sums are the checksums of the data files that were asked about lately, by their paths.
	mu   sync.Mutex
	sums map[string]*draft.Checksums
}

func newBlobCopier(table *scan.Table, destination ingest.Destination) *blobCopier {
	return &blobCopier{table: table, destination: destination, sums: map[string]*draft.Checksums{}}
}

// resolver serves a table whose values were appended with their place in sources as their origin.
func (b *blobCopier) resolver(ctx context.Context, rows *convert.Table, sources []fragmentRows) ingest.Resolver {
	return func(blobs *convert.Column, placement ingest.Placement, payloads []ingest.Payload) error {
		type home struct {
			scan.Locator
			file *lance.DataFile
		}
		homes := make([]*home, len(sources))
		for i := range payloads {
			p, origin := &payloads[i], blobs.Origin(i)
			source := &sources[origin]
			if p.Null || source.blobs == emptyBlobs {
				continue
			}
			p.Descriptor = blobs.DescriptorAt(i)
			if p.Descriptor.Kind == lance.External {
				continue
			}
			if p.Descriptor.Size == 0 {
				p.Descriptor = lance.Descriptor{}
				continue
			}
			if homes[origin] == nil {
				field := rows.BlobField(blobs, source.fields)
				locator, err := b.table.Fragment(source.fragment).Locator(ctx, field)
				if err != nil {
					return err
				}
				homes[origin] = &home{locator, source.fragment.FileWith(field.ID)}
			}
			blob := homes[origin].Locate(ctx, p.Descriptor)
			if blob.Err != nil {
				return blob.Err
			}
			carry := b.copy
			if source.blobs == leaveBlobs || source.blobs == adoptBlobs && p.Descriptor.Kind != lance.Inline ||
				source.linked[blob.Object] {
				carry = b.leave
			}
			if err := carry(ctx, p, homes[origin].file, blob.Extent, placement); err != nil {
				return err
			}
		}
		return nil
	}
}

// copy keeps a blob's kind, but for those that no longer say how it was placed: managed ones, and legacy ones, which read
// as inline whatever their size. Rows that share bytes go on sharing them.
func (b *blobCopier) copy(
	ctx context.Context, p *ingest.Payload, file *lance.DataFile, extent blobstore.Extent, placement ingest.Placement,
) (err error) {
	old := p.Descriptor
	p.Descriptor = lance.Descriptor{Kind: old.Kind, Size: old.Size}
	if old.Kind != lance.Packed && old.Kind != lance.Dedicated {
		p.Descriptor.Kind = placement.Kind(old.Size)
	}
	p.Object, p.Offset, p.Identity = extent.Object, extent.Offset, ingest.IdentityOfExtent(extent)
	if old.Kind == lance.Dedicated && file.Base == nil {
		p.Link, err = b.checksum(ctx, file, old)
	}
	return err
}

// linkablePacks returns the packs that a fragment's live rows can take along whole, without a byte that is not theirs.
func (b *blobCopier) linkablePacks(ctx context.Context, fragment *lance.Fragment) (map[blobstore.Object]bool, error) {
	if slices.ContainsFunc(fragment.Files, func(file lance.DataFile) bool { return file.Base != nil }) {
		return nil, nil // A clone gets its own bytes.
	}
	packs, err := b.table.Fragment(fragment).Packs(ctx)
	if err != nil {
		return nil, err
	}
	store, linkable := b.destination.Store, map[blobstore.Object]bool{}
	for _, pack := range packs {
		own := pack.Store == store && strings.HasPrefix(pack.Key, b.destination.Key(""))
		if pack.Full && own && (store.Profile().FreeCopies || pack.Size >= minCopiedPack) {
			linkable[pack.Object] = true
		}
	}
	for i := 0; err == nil && len(linkable) > 0 && i < len(fragment.Files); i++ {
		// Fragments come here side by side, and to the writer one after another.
		_, err = b.checksums(ctx, &fragment.Files[i])
	}
	return linkable, err
}

func (b *blobCopier) checksums(ctx context.Context, file *lance.DataFile) (*draft.Checksums, error) {
	b.mu.Lock()
	sums := b.sums[file.Path]
	b.mu.Unlock()
	if sums != nil {
		return sums, nil
	}
	sums, err := draft.ReadChecksums(ctx, b.destination.Folder, strings.TrimSuffix(file.Path, lance.DataFileSuffix))
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.sums) >= maxHeldChecksums {
		clear(b.sums)
	}
	b.sums[file.Path] = cmp.Or(sums, &draft.Checksums{})
	return b.sums[file.Path], nil
}

// checksum returns that of the object which holds one of a file's blobs, or zeros if there is no record of it.
func (b *blobCopier) checksum(ctx context.Context, file *lance.DataFile, d lance.Descriptor) (*draft.Checksum, error) {
	sums, err := b.checksums(ctx, file)
	switch {
	case err != nil:
		return nil, err
	case d.Kind == lance.Inline:
		return &sums.Data, nil
	case d.Kind <= lance.Dedicated && d.ID >= 1 && int(d.ID) <= len(sums.Sidecars):
		return &sums.Sidecars[d.ID-1], nil
	}
	return &draft.Checksum{}, nil
}

// leave gives a blob to another data file without reading it: the object that holds it, be that a sidecar or a data file,
// is linked as a sidecar of the new one. A managed descriptor would save the link, but is a feature that tables opt into.
func (b *blobCopier) leave(
	ctx context.Context, p *ingest.Payload, file *lance.DataFile, extent blobstore.Extent, placement ingest.Placement,
) error {
	old := p.Descriptor
	switch {
	case old.Kind == lance.ManagedInBase || old.Kind == lance.Managed && file.Base == nil:
		return nil // It means the same in the new file.
	case extent.Object.Store != b.destination.Store:
		return b.copy(ctx, p, file, extent, placement)
	}
	sum, err := b.checksum(ctx, file, old)
	p.Descriptor = lance.Descriptor{Kind: lance.Packed, Size: old.Size}
	if old.Kind == lance.Dedicated {
		p.Descriptor.Kind = lance.Dedicated
	}
	p.Object, p.Offset, p.Link = extent.Object, extent.Offset, sum
	return err
}
