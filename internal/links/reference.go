package links

import (
	"context"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/auth"
	"github.com/lance-flight/lance-flight/internal/lance"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/wire"
)

const maxKnownReferences = 4096

// A reference is an external blob in one snapshot of a dataset.
type reference struct {
	snapshot string
	blob     blobstore.Extent
}

// knownReferences remembers which references exist, since a player opens one link many times.
type knownReferences struct {
	mu     sync.Mutex
	exists map[reference]bool
}

func (k *knownReferences) get(r reference) (exists, known bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	exists, known = k.exists[r]
	return exists, known
}

func (k *knownReferences) set(r reference, exists bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.exists == nil || len(k.exists) == maxKnownReferences {
		k.exists = map[reference]bool{}
	}
	k.exists[r] = exists
}

// requireReference ends the link to an external blob with its row, as erasing leaves the object itself. The link holds
// while its version does, and after that while the latest refers to the same bytes. It returns that table.
func (m *Minter) requireReference(ctx context.Context, link auth.Link, blob blobstore.Extent) (*scan.Table, error) {
	own, err := m.catalog.Table(ctx, auth.Anyone(), wire.At{Dataset: link.Dataset, Version: &link.Version})
	if wire.ReasonOf(err) != wire.VersionNotFound {
		return own, err
	}
	latest, err := m.catalog.Table(ctx, auth.Anyone(), wire.At{Dataset: link.Dataset})
	if err != nil {
		return nil, err
	}
	exists, known := m.references.get(reference{latest.ID, blob})
	if !known {
		if exists, err = refersTo(ctx, latest, blob); err != nil {
			return nil, err
		}
		m.references.set(reference{latest.ID, blob}, exists)
	}
	if !exists {
		return nil, wire.Errorf(wire.VersionNotFound, "this link's row has been removed from the dataset")
	}
	return latest, nil
}

func refersTo(ctx context.Context, table *scan.Table, blob blobstore.Extent) (found bool, err error) {
	name := path.Base(blob.Object.Key)
	for i := 0; i < len(table.Manifest.Fragments) && !found && err == nil; i++ {
		fragment := table.Fragment(&table.Manifest.Fragments[i])
		err = fragment.EachDescriptor(ctx, func(locator *scan.Locator, _ uint32, d lance.Descriptor) error {
			sameRange := d.Position == uint64(blob.Offset) && (d.Size == 0 || d.Size == uint64(blob.Length))
			if found || d.Kind != lance.External || !sameRange || !mayName(d.URI, name) {
				return nil
			}
			found = locator.Locate(ctx, d).Object == blob.Object
			return nil
		})
	}
	return found, err
}

// mayName spares most URIs the resolving, which for a local file asks the disk.
func mayName(uri, name string) bool {
	decoded, _ := url.PathUnescape(uri)
	return strings.Contains(uri, name) || strings.Contains(decoded, name)
}
