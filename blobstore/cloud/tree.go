package cloud

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"gocloud.dev/blob"
	"golang.org/x/sync/errgroup"

	"github.com/lance-flight/lance-flight/blobstore"
)

const (
	pageSize = 1000
	// minPageSize is enough entries to see that a store lists in no order.
	minPageSize       = 8
	deleteConcurrency = 32
)

// folderName returns what the names in a folder start with.
func (d *driver) folderName(dir string) (string, error) {
	if dir == "" {
		return d.prefix, nil
	}
	return d.nameOf(dir + "/")
}

// pages lists a folder until visit returns false. size is that of the first page.
func (d *driver) pages(ctx context.Context, folder, delimiter string, size int, visit func([]*blob.ListObject) bool) error {
	for cursor := ""; ; size = pageSize {
		page, err := d.page(ctx, folder, delimiter, size, &cursor)
		if err != nil || !visit(page) || cursor == "" {
			return err
		}
	}
}

// page lists entries with whole names for keys, and moves the cursor on.
// A folder that is listed like an object has IsDir, and no slash at its end.
func (d *driver) page(ctx context.Context, folder, delimiter string, size int, cursor *string,
) ([]*blob.ListObject, error) {
	options := &blob.ListOptions{Prefix: folder, Delimiter: delimiter}
	keeper, hasFolders := d.service.(folderKeeper)
	if hasFolders {
		options.BeforeList = keeper.beforeList
	}
	token := []byte(cmp.Or(*cursor, string(blob.FirstPageToken)))
	var page []*blob.ListObject
	var next []byte
	err := d.do(ctx, call{name: folder, lists: true}, func(ctx context.Context) (err error) {
		page, next, err = d.service.bucket().ListPage(ctx, token, size, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, entry := range page {
		// Go CDK decodes what looks like one of its escapes.
		name, _ := d.service.describe(entry.As)
		entry.Key = cmp.Or(name, entry.Key)
		entry.IsDir = hasFolders && keeper.isFolder(entry.As) || entry.IsDir
	}
	*cursor = string(next)
	return page, nil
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
	if options.Limit > 0 && !d.unordered.Load() {
		size = min(size, max(options.Limit, minPageSize))
	}
	var listing []blobstore.Info
	var lastObject string
	collect := func(page []*blob.ListObject) bool {
		for _, entry := range page {
			key := strings.TrimPrefix(entry.Key, d.prefix)
			switch {
			case entry.IsDir != strings.HasSuffix(entry.Key, "/"): // an object that stands for a folder
			case entry.IsDir:
				listing = append(listing, blobstore.Info{Key: key})
			default:
				if key < lastObject && !options.Recursive {
					d.unordered.Store(true)
				}
				lastObject = key
				listing = append(listing, blobstore.Info{Key: key, Size: entry.Size, Modified: entry.ModTime, Stamp: d.stamp(entry.As)})
			}
		}
		// Without an order, the first entries can be on any page.
		return options.Limit <= 0 || len(listing) < options.Limit || d.unordered.Load()
	}
	if options.Cursor != nil {
		page, err := d.page(ctx, folder, delimiter, size, options.Cursor)
		collect(page)
		return listing, err
	}
	err = d.pages(ctx, folder, delimiter, size, collect)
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
	deletes, deleting := errgroup.WithContext(ctx)
	deletes.SetLimit(deleteConcurrency)
	var subfolders []string
	err = d.pages(deleting, folder, "", pageSize, func(page []*blob.ListObject) bool {
		for _, entry := range page {
			if entry.IsDir {
				subfolders = append(subfolders, entry.Key)
			} else {
				deletes.Go(func() error { return d.remove(deleting, entry.Key) })
			}
		}
		return deleting.Err() == nil
	})
	if err := cmp.Or(deletes.Wait(), err); err != nil {
		return err
	}
	slices.Sort(subfolders)
	for _, name := range slices.Backward(subfolders) {
		_ = d.remove(ctx, name) // a folder that stays holds nothing of what was listed
	}
	d.prune(ctx, strings.TrimSuffix(folder, "/"))
	return nil
}

// prune removes a folder and those above it, up to the store's top or to the first that the store refuses as not empty.
func (d *driver) prune(ctx context.Context, folder string) {
	if keeper, ok := d.service.(folderKeeper); !ok || !keeper.keepsFolders() {
		return
	}
	for folder != "." && len(folder) > len(d.prefix) && d.remove(ctx, folder) == nil {
		folder = path.Dir(folder)
	}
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
	err = sweeper.sweepUploads(ctx, &d.retrier, folder, olderThan)
	if errors.Is(err, blobstore.ErrDenied) {
		return nil // a permission of its own, which a lifecycle rule makes needless
	}
	return err
}
