package diskcache

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/lance-flight/lance-flight/blobstore"
	"github.com/lance-flight/lance-flight/internal/lance"
)

// name is that of an object. The store is empty for the root.
type name struct{ store, key string }

// identify tells a bucket from one of the same name at another endpoint.
func identify(store *blobstore.Store) string {
	traits := store.Driver().Traits()
	return fmt.Sprintf("%x", xxh3.HashString(traits.URL+"?"+traits.Settings))
}

// datasetOf returns the folder, ending in a slash, of the dataset that a key of the root lies in. It is empty for any
// other key, and for the server's own records, which come and go.
func datasetOf(key string) string {
	const suffix = lance.DatasetSuffix + "/"
	_, inside, found := strings.Cut(key, suffix)
	if !found || strings.HasPrefix(inside, "_flight/") {
		return ""
	}
	return key[:len(key)-len(inside)]
}

// randomName matches the stems that Lance and this server give to files and folders. A caller of Lance may also
// choose a data file's name, and use it again in a dataset that is made anew.
var randomName = regexp.MustCompile(
	`/([01]{24}[0-9a-f]{26}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{20}-[0-9]+-[0-9a-f]+-lf)[./]`)

// isWriteOnce reports whether no other bytes can ever have the name.
func (n name) isWriteOnce() bool {
	return n.store == "" && randomName.MatchString(n.key[len(datasetOf(n.key)):])
}

// group names the objects that share segments, since they are deleted together: a data file and its sidecars, the
// files of an index, or all external objects.
func (n name) group() string {
	if n.store != "" {
		return ""
	}
	if stem, ok := strings.CutSuffix(n.key, lance.DataFileSuffix); ok {
		return stem
	}
	return path.Dir(n.key)
}
