// Package verify checks a version of a dataset against the store.
package verify

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/blobstore/diskcache"
	"github.com/lance-flight/lance-flight/internal/draft"
	"github.com/lance-flight/lance-flight/internal/folder"
	"github.com/lance-flight/lance-flight/internal/history"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/parallel"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/wire"
)

const (
	maxProblems     = 100
	verifyFragments = 4
	verifyObjects   = 16
)

// Version checks that all that a version names exists and decodes and, if deep, that what we wrote has not changed.
func Version(ctx context.Context, engine *scan.Engine, h *history.History, request wire.VerifyRequest,
) (*wire.VerifyResult, error) {
	// The store is what is being checked, so nothing may come from a cache.
	engine.Forget(h.Name)
	ctx = diskcache.Bypass(ctx)
	var table *scan.Table
	snapshot, err := h.Find(ctx, request.At)
	if err == nil {
		table, err = engine.Table(h, snapshot)
	}
	if wire.ReasonOf(err) == wire.Corrupt {
		return &wire.VerifyResult{Problems: []string{wire.Describe(err)}}, nil
	}
	if err != nil {
		return nil, err
	}
	v := &verifier{Folder: h.Folder, engine: engine, table: table, deep: request.Deep, summed: map[string]bool{}, problems: []string{}}
	if err := parallel.Each(ctx, len(table.Manifest.Fragments), verifyFragments, v.checkFragment); err != nil {
		return nil, err
	}
	if err := v.checkIndexes(ctx); err != nil {
		return nil, err
	}
	slices.Sort(v.problems)
	if v.unlisted > 0 {
		v.problems = append(v.problems, fmt.Sprintf("and %d more", v.unlisted))
	}
	return &wire.VerifyResult{OK: len(v.problems) == 0, Version: table.Manifest.Version, Problems: v.problems, Checksummed: len(v.summed)}, nil
}

type verifier struct {
	*folder.Folder
	engine *scan.Engine
	table  *scan.Table
	deep   bool

	mu       sync.Mutex
	summed   map[string]bool
	problems []string
	unlisted int
}

// note records a fault of the dataset. It returns any other error, after which the answer would mean nothing.
func (v *verifier) note(err error) error {
	if !slices.Contains([]wire.Reason{wire.Corrupt, wire.Unsupported, wire.ExternalUnavailable, wire.ExternalNotAllowed, wire.Forbidden}, wire.ReasonOf(err)) {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch problem := wire.Describe(err); {
	case slices.Contains(v.problems, problem):
	case len(v.problems) < maxProblems:
		v.problems = append(v.problems, problem)
	default:
		v.unlisted++
	}
	return nil
}

// reach is how much of an object a fragment needs.
type reach struct {
	// blob stands for the object in errors.
	blob  scan.Blob
	end   int64
	exact bool
}

func (v *verifier) checkFragment(ctx context.Context, place int) error {
	fragment := v.table.Fragment(&v.table.Manifest.Fragments[place])
	reaches := map[blobstore.Object]reach{}
	for i := range fragment.Files {
		object, err := fragment.DataObject(ctx, &fragment.Files[i])
		if err != nil {
			return v.note(err)
		}
		size := int64(fragment.Files[i].Size)
		reaches[object] = reach{blob: scan.Blob{Extent: blobstore.Extent{Object: object}}, end: size, exact: size > 0}
	}
	err := fragment.Decode(ctx)
	if err == nil {
		err = v.addBlobs(ctx, fragment, reaches)
	}
	if err := v.note(err); err != nil {
		return err
	}
	all := make([]reach, 0, len(reaches))
	for _, needed := range reaches {
		all = append(all, needed)
	}
	sums, err := v.checksums(ctx, all)
	if err := v.note(err); err != nil {
		return err
	}
	return parallel.Each(ctx, len(all), verifyObjects, func(ctx context.Context, i int) error {
		return v.note(v.checkObject(ctx, all[i], sums))
	})
}

func (v *verifier) addBlobs(ctx context.Context, fragment scan.Fragment, reaches map[blobstore.Object]reach) error {
	deleted, err := fragment.Deleted(ctx)
	if err != nil {
		return err
	}
	return fragment.EachDescriptor(ctx, func(locator *scan.Locator, offset uint32, d lance.Descriptor) error {
		if deleted != nil && deleted.Contains(offset) {
			return nil
		}
		blob := locator.Locate(ctx, d)
		blob.Address = lance.Address(fragment.ID, offset)
		if blob.Err != nil {
			return v.note(v.table.Blame(locator.Field.Name, &blob))
		}
		if known, seen := reaches[blob.Object]; !seen || blob.Offset+blob.Length > known.end {
			reaches[blob.Object] = reach{blob: blob, end: blob.Offset + blob.Length}
		}
		return nil
	})
}

// checksums returns what we recorded of the objects, by key. A managed blob may lie beside another data file than its own.
func (v *verifier) checksums(ctx context.Context, objects []reach) (map[string]draft.Checksum, error) {
	sums, stems := map[string]draft.Checksum{}, map[string]bool{}
	for _, needed := range objects {
		name, ours := strings.CutPrefix(needed.blob.Object.Key, v.Key(lance.DataDir)+"/")
		stem, _, _ := strings.Cut(strings.TrimSuffix(name, lance.DataFileSuffix), "/")
		if !v.deep || !ours || needed.blob.Object.Store != v.Store || stems[stem] {
			continue
		}
		stems[stem] = true
		recorded, err := draft.ReadChecksums(ctx, v.Folder, stem)
		if err != nil {
			return sums, err
		}
		if dataFile := v.Key(lance.DataDir + "/" + stem + lance.DataFileSuffix); recorded != nil {
			sums[dataFile] = recorded.Data
			for i, sum := range recorded.Sidecars {
				if sum.Size > 0 { // else it is a link to a file that had no checksum
					sums[lance.SidecarPath(dataFile, lance.BlobID(i+1))] = sum
				}
			}
		}
	}
	return sums, nil
}

func (v *verifier) checkObject(ctx context.Context, needed reach, sums map[string]draft.Checksum) error {
	object := needed.blob.Object
	info, err := object.Store.Stat(ctx, object.Key)
	if err == nil && info.Size < needed.end {
		err = fmt.Errorf("%d bytes of the %d needed: %w", info.Size, needed.end, blobstore.ErrShort)
	}
	if err != nil {
		return v.table.Unreadable(ctx, &needed.blob, err)
	}
	if needed.exact && info.Size != needed.end {
		return wire.Errorf(wire.Corrupt, "%s: has %d bytes, where the manifest says %d", object.Key, info.Size, needed.end)
	}
	recorded, ok := sums[object.Key]
	if !ok || object.Store != v.Store || !v.firstToSum(object.Key) {
		return nil
	}
	account := v.engine.Budget.NewAccount(ctx)
	defer account.Close()
	content := v.engine.Scheduler.Stream(ctx, account, blobstore.Extent{Object: object, Length: info.Size})
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	_, err = io.Copy(sum, content)
	if err = errors.Join(err, content.Close()); err != nil {
		return v.table.Unreadable(ctx, &needed.blob, err)
	}
	found := draft.Checksum{Size: uint64(info.Size), CRC32C: sum.Sum32()}
	if found.Size != recorded.Size || found.CRC32C != recorded.CRC32C {
		return wire.Errorf(wire.Corrupt, "%s: has %d bytes with checksum %08x, but was written as %d with %08x",
			object.Key, found.Size, found.CRC32C, recorded.Size, recorded.CRC32C)
	}
	return nil
}

func (v *verifier) firstToSum(key string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	first := !v.summed[key]
	v.summed[key] = true
	return first
}

// checkIndexes looks only for each index's folder, since a read does without a damaged one. Lance's own bookkeeping
// indexes have none, and a clone's lie in another dataset.
func (v *verifier) checkIndexes(ctx context.Context) error {
	manifest := v.table.Manifest
	if slices.ContainsFunc(manifest.Bases, func(base lance.BasePath) bool { return base.IsDatasetRoot }) {
		return nil
	}
	for _, index := range manifest.Indexes {
		folder := v.Key(index.Dir())
		files, err := v.Store.List(ctx, folder, blobstore.ListOptions{NamesOnly: true, Limit: 1})
		if err == nil && len(files) == 0 && !index.IsInternal() {
			err = wire.Errorf(wire.Corrupt, "%s: index %q has no files", folder, index.Name)
		}
		if err := v.note(err); err != nil {
			return err
		}
	}
	return nil
}
