package external

import (
	"context"
	"path"
	"strings"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/location"
	"github.com/lance-flight/lance-flight/wire"
)

// hadoopFolder ends the name of an object with which Hadoop marks a folder.
const hadoopFolder = "_$folder$"

// List returns a page of the objects under an allowed folder of a bucket, but for those in the root and those that
// stand for folders. It leaves their types empty.
func (a *AllowList) List(ctx context.Context, prefix, cursor string) (*wire.ListExternalResult, error) {
	folder, err := location.Parse(prefix)
	if err != nil {
		return nil, err
	}
	if folder.Scheme == location.FileScheme {
		return nil, wire.Errorf(wire.BadRequest, "%s is not in a bucket, and only buckets are listed", folder)
	}
	top, err := a.resolve(folder)
	if err != nil {
		return nil, err
	}
	page := &wire.ListExternalResult{Objects: []wire.ExternalObject{}, Cursor: cursor}
	listing, err := top.Store.List(ctx, top.Key, blobstore.ListOptions{Recursive: true, Cursor: &page.Cursor})
	if err != nil {
		return nil, unavailable(err)
	}
	for _, info := range listing {
		place := location.Location{Scheme: folder.Scheme, Host: folder.Host, Key: info.Key}
		name, _ := place.Within(folder)
		if name == "" || place.Under(a.rootPlace) || info.Size == 0 && strings.HasSuffix(name, hadoopFolder) {
			continue
		}
		object := wire.ExternalObject{Name: name, Size: info.Size}
		if isNamable(info.Key) {
			object.URI = place.String()
		}
		page.Objects = append(page.Objects, object)
	}
	return page, nil
}

// isNamable reports whether a URI leads to the object with this key.
func isNamable(key string) bool {
	isRefused := func(r rune) bool { return r < ' ' || r == '\\' }
	return path.Clean("/"+key) == "/"+key && !strings.ContainsFunc(key, isRefused)
}
