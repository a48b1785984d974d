package cloud

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"gocloud.dev/blob"
	"golang.org/x/sync/errgroup"

	"github.com/lance-flight/lance-flight/blobstore"
)

const (
	pageSize          = 1000
	deleteConcurrency = 32
)

// folderName returns what the names in a folder start with.
func (d *driver) folderName(dir string) (string, error) {
	if dir == "" {
		return d.prefix, nil
	}
	return d.nameOf(dir + "/")
}

// pages lists a folder, with whole names for keys, until visit returns false.
func (d *driver) pages(ctx context.Context, folder, delimiter string, size int, visit func([]*blob.ListObject) bool) error {
	options := &blob.ListOptions{Prefix: folder, Delimiter: delimiter}
	for token := blob.FirstPageToken; len(token) > 0; {
		var page []*blob.ListObject
		err := d.do(ctx, call{name: folder, lists: true}, func(ctx context.Context) error {
			found, next, err := d.service.bucket().ListPage(ctx, token, size, options)
			if err == nil {
				page, token = found, next
			}
			return err
		})
		if err != nil {
			return err
		}
		for _, entry := range page {
			// Go CDK decodes what looks like one of its escapes.
			name, _ := d.service.describe(entry.As)
			entry.Key = cmp.Or(name, entry.Key)
		}
		if !visit(page) {
			break
		}
	}
	return nil
}

func (d *driver) List(ctx context.Context, dir string, options blobstore.ListOptions) ([]blobstore.Info, error) {
	folder, err := d.folderName(dir)
	if err != nil {
		return nil, err
	}
	delimiter, size := "/", pageSize
	if options.Recursive {
		delimiter = ""
	}
	if options.Limit > 0 {
		size = min(size, options.Limit)
	}
	var listing []blobstore.Info
	err = d.pages(ctx, folder, delimiter, size, func(page []*blob.ListObject) bool {
		for _, entry := range page {
			key := strings.TrimPrefix(entry.Key, d.prefix)
			if entry.IsDir {
				listing = append(listing, blobstore.Info{Key: key})
			} else if !strings.HasSuffix(entry.Key, "/") { // consoles mark a folder with such an object
				listing = append(listing, blobstore.Info{Key: key, Size: entry.Size, Modified: entry.ModTime, Stamp: d.stamp(entry.As)})
			}
		}
		return options.Limit <= 0 || len(listing) < options.Limit
	})
	if err != nil {
		return nil, err
	}
	// Some S3 servers list in the order of a directory walk.
	slices.SortFunc(listing, func(a, b blobstore.Info) int { return strings.Compare(a.Key, b.Key) })
	if options.Limit > 0 {
		listing = listing[:min(len(listing), options.Limit)]
	}
	return listing, nil
}

func (d *driver) DeleteTree(ctx context.Context, dir string) error {
	folder, err := d.folderName(dir)
	if err != nil {
		return err
	}
	deletes, ctx := errgroup.WithContext(ctx)
	deletes.SetLimit(deleteConcurrency)
	err = d.pages(ctx, folder, "", pageSize, func(page []*blob.ListObject) bool {
		for _, entry := range page {
			deletes.Go(func() error { return d.remove(ctx, entry.Key) })
		}
		return ctx.Err() == nil
	})
	return cmp.Or(deletes.Wait(), err)
}

func (d *driver) SweepTemporary(ctx context.Context, dir string, olderThan time.Time) error {
	sweeper, ok := d.service.(uploadSweeper)
	if !ok {
		return nil // the store drops unfinished uploads by itself, after a week
	}
	folder, err := d.folderName(dir)
	if err != nil {
		return err
	}
	var marker uploadMarker
	for {
		var stale []upload
		err := d.do(ctx, call{name: folder, lists: true}, func(ctx context.Context) error {
			found, next, err := sweeper.staleUploads(ctx, folder, olderThan, marker)
			if err == nil {
				stale, marker = found, next
			}
			return err
		})
		for i := 0; i < len(stale) && err == nil; i++ {
			err = ignoreAbsent(d.do(ctx, call{name: folder, writes: true}, stale[i].abort))
		}
		if errors.Is(err, blobstore.ErrDenied) {
			return nil // a permission of its own, which a lifecycle rule makes needless
		}
		if err != nil || marker == (uploadMarker{}) {
			return err
		}
	}
}
