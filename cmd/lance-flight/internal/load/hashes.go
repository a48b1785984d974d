package load

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/internal/ingest/convert"
	"github.com/lance-flight/lance-flight/wire"
)

func (c content) canBeHashed() bool { return c.file != "" || c.listed }

// hashContents returns the SHA-256 of each content. The server reads those that it listed.
func (p *Plan) hashContents(ctx context.Context, contents []content) ([]string, error) {
	var reader fileReader
	defer reader.closeFile()
	sums := make([]string, len(contents))
	uris := map[int]string{}
	for i, c := range contents {
		if c.listed {
			uris[i] = c.uri
			continue
		}
		hash := sha256.New()
		if err := reader.feed(ctx, hash, c); err != nil {
			return nil, err
		}
		sums[i] = fmt.Sprintf("%x", hash.Sum(nil))
	}
	return sums, p.hashRemote(ctx, uris, sums)
}

// hashBlobs gives the blobs that are among the cells as a scan for their hashes does. The server reads those with URIs.
func (p *Plan) hashBlobs(ctx context.Context, blobs *convert.Column, start, end int) (arrow.ArrayData, error) {
	sums, valid := make([]string, end-start), make([]bool, end-start)
	uris := map[int]string{}
	for i := range sums {
		valid[i] = !blobs.IsNull(start + i)
		if !valid[i] {
			continue
		}
		switch blob := blobs.BlobAt(start + i); {
		case len(blob.URI) == 0:
			sums[i] = fmt.Sprintf("%x", sha256.Sum256(blob.Data))
		case blob.Position+blob.Size > 0:
			return nil, InputError{errors.New("byte ranges in a list or a struct cannot be compared with the " +
				"dataset's blobs; add all rows with --upload NAME, or replace all with --mode overwrite")}
		default:
			uris[i] = string(blob.URI)
		}
	}
	if err := p.hashRemote(ctx, uris, sums); err != nil {
		return nil, err
	}
	hashes := array.NewStringBuilder(heap)
	hashes.AppendValues(sums, valid)
	return hashes.NewArray().Data(), nil
}

// hashRemote has the server fill in the sums at the places that have URIs.
func (p *Plan) hashRemote(ctx context.Context, uris map[int]string, sums []string) error {
	for places := range slices.Chunk(slices.Sorted(maps.Keys(uris)), wire.MaxHashedObjects) {
		asked := make([]string, len(places))
		for i, place := range places {
			asked[i] = uris[place]
		}
		remote, err := p.dataset.HashExternal(ctx, asked)
		if err != nil {
			return err
		}
		for i, sum := range remote {
			sums[places[i]] = sum
		}
	}
	return nil
}
