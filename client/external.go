package client

import (
	"context"
	"iter"

	"github.com/lance-flight/lance-flight/wire"
)

// ListExternal yields the objects under a folder of a bucket that the server allows, such as s3://bucket/clips/.
func (d *Dataset) ListExternal(ctx context.Context, prefix string) iter.Seq2[wire.ExternalObject, error] {
	return func(yield func(wire.ExternalObject, error) bool) {
		request := wire.ListExternalRequest{Dataset: d.Name(), Prefix: prefix}
		for more := true; more; more = request.Cursor != "" {
			page, err := act[wire.ListExternalResult](ctx, d.client, "list_external", request)
			if err != nil {
				yield(wire.ExternalObject{}, err)
				return
			}
			for _, object := range page.Objects {
				if !yield(object, nil) {
					return
				}
			}
			request.Cursor = page.Cursor
		}
	}
}

// HashExternal has the server read up to [wire.MaxHashedObjects] external objects, and returns the SHA-256 of each.
func (d *Dataset) HashExternal(ctx context.Context, uris []string) ([]string, error) {
	request := wire.HashExternalRequest{Dataset: d.Name(), URIs: uris}
	result, err := act[wire.HashExternalResult](ctx, d.client, "hash_external", request)
	if err != nil {
		return nil, err
	}
	return result.SHA256, nil
}
