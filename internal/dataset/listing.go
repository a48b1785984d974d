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
func (c *Catalog) List(ctx context.Context, caller auth.Caller, r wire.DatasetsRequest) ([]string, error) {
	starts := strings.HasPrefix
	if r.IgnoreCase {
		starts = func(name, prefix string) bool {
			return strings.HasPrefix(strings.ToLower(name), strings.ToLower(prefix))
		}
	}
	names, err := c.Candidates(ctx, caller, func(folder string) bool {
		return starts(folder, r.Prefix) || starts(r.Prefix, folder+"/")
	})
	if err != nil {
		return nil, err
	}
	return c.Existing(ctx, slices.DeleteFunc(names, func(name string) bool { return !starts(name, r.Prefix) }))
}

// Candidates returns the sorted names that the caller may read and that have a folder, but perhaps no version. It takes
// one listing for the root, and one for each folder that enter allows.
func (c *Catalog) Candidates(ctx context.Context, caller auth.Caller, enter func(string) bool) ([]string, error) {
	names, err := c.walk(ctx, enter)
	return slices.DeleteFunc(names, func(name string) bool { return !caller.Can(name, auth.Read) }), err
}

// Existing returns the candidates that have a version, at a request for each.
func (c *Catalog) Existing(ctx context.Context, candidates []string) ([]string, error) {
	names := make([]string, len(candidates))
	err := parallel.Each(ctx, len(candidates), listingWorkers, func(ctx context.Context, i int) error {
		exists, err := c.hasVersion(ctx, candidates[i])
		if exists {
			names[i] = candidates[i]
		}
		return err
	})
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), err
}

// Folders returns the sorted names of all dataset folders, also those with staged uploads alone.
func (c *Catalog) Folders(ctx context.Context) ([]string, error) {
	return c.walk(ctx, func(string) bool { return true })
}

// walk never looks inside a dataset, so its cost does not grow with their files.
func (c *Catalog) walk(ctx context.Context, enter func(folder string) bool) ([]string, error) {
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
			case enter(folder):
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
