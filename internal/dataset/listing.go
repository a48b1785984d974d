package dataset

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/wire"
)

const listingWorkers = 16

// List returns the sorted names of the datasets that the caller may read.
func (c *Catalog) List(ctx context.Context, caller auth.Caller) ([]string, error) {
	folders, err := c.folders(ctx)
	if err != nil {
		return nil, err
	}
	err = parallel.Each(ctx, len(folders), listingWorkers, func(ctx context.Context, i int) (err error) {
		listed := caller.Can(folders[i], auth.Read)
		if listed {
			listed, err = c.hasVersion(ctx, folders[i])
		}
		if !listed {
			folders[i] = ""
		}
		return err
	})
	return slices.DeleteFunc(folders, func(name string) bool { return name == "" }), err
}

// folders returns the sorted names of all dataset folders, also those with staged uploads alone. It never looks inside
// one, so its cost does not grow with their files.
func (c *Catalog) folders(ctx context.Context) ([]string, error) {
	names := []string{}
	for level := []string{""}; len(level) > 0; {
		listings := make([][]blobstore.Info, len(level))
		err := parallel.Each(ctx, len(level), listingWorkers, func(ctx context.Context, i int) (err error) {
			listings[i], err = c.Store.List(ctx, level[i], blobstore.ListOptions{NamesOnly: true})
			if level[i] != "" && isOutOfReach(err) {
				return nil
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		level = nil
		for _, entry := range slices.Concat(listings...) {
			folder, isFolder := strings.CutSuffix(entry.Key, "/")
			switch name, isDataset := strings.CutSuffix(folder, lance.DatasetSuffix); {
			case !isFolder || wire.CheckDatasetName(name) != nil:
			case isDataset:
				names = append(names, name)
			default:
				level = append(level, folder)
			}
		}
	}
	slices.Sort(names)
	return names, nil
}

func (c *Catalog) hasVersion(ctx context.Context, name string) (bool, error) {
	// A few entries are enough: only temporary files sort before the manifests.
	options := blobstore.ListOptions{NamesOnly: true, Limit: 64}
	entries, err := c.Store.List(ctx, name+lance.DatasetSuffix+"/"+lance.VersionsDir, options)
	if isOutOfReach(err) {
		return false, nil
	}
	return slices.ContainsFunc(entries, func(entry blobstore.Info) bool {
		_, _, isManifest := lance.ParseManifestName(path.Base(entry.Key))
		return isManifest
	}), err
}

// isOutOfReach is true for a folder that the server may not enter, which must not hide the datasets beside it.
func isOutOfReach(err error) bool {
	return errors.Is(err, blobstore.ErrDenied) || wire.ReasonOf(err) == wire.Forbidden
}
