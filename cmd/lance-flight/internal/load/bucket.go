package load

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/lance-flight/lance-flight/internal/location"
)

// serverError is a failure to list a source that is not the source's own fault.
type serverError struct{ error }

func (e serverError) Unwrap() error { return e.error }

// checkBucket refuses a URI whose objects could not be loaded as the options ask.
func (p *Plan) checkBucket(source string) error {
	place, err := location.Parse(source)
	switch {
	case err != nil:
		return err
	case !slices.Contains([]string{"s3", "gs", "azblob"}, place.Service()):
		return fmt.Errorf("%s: a source is a local folder or file, or a prefix in s3://, gs:// or az://; "+
			"list other URIs in a manifest", source)
	case p.options.Merging, p.options.Format != "" && p.options.Format != Files:
		return fmt.Errorf("%s: each object in a bucket is one row; to read what it holds, download it first", source)
	}
	return nil
}

// bucket adds the objects under a prefix, and returns the folder that stands for it. The server lists them, so the
// user needs no credentials for the store.
func (w *walk) bucket(ctx context.Context, source string) (string, error) {
	prefix, err := location.Parse(source)
	if err != nil {
		return "", err
	}
	folder, before := filepath.Join("/", prefix.Host, prefix.Key), w.found+len(w.hidden)
	var unnamable []string
	for object, err := range w.plan.dataset.ListExternal(ctx, source) {
		if err != nil {
			return "", serverError{err}
		}
		path := filepath.Join(folder, object.Name)
		switch {
		case object.URI == "":
			unnamable = append(unnamable, object.Name)
		case w.hides(object.Name):
			w.hidden = append(w.hidden, path)
		default:
			listed := content{uri: object.URI, size: object.Size, listed: true}
			w.add(foundFile{path: path, content: listed, kind: object.ContentType})
		}
	}
	if len(unnamable) > 0 {
		w.plan.note("%s: passed over objects that no URI can name: %d, such as %q; copy them to names without "+
			"//, a part that is . or .., a backslash or a control character", source, len(unnamable), unnamable[0])
	}
	if w.found+len(w.hidden) == before {
		return "", fmt.Errorf("%s: there are no objects under %s; a source in a bucket is a folder, "+
			"and single objects go in a manifest", source, prefix.FolderURL())
	}
	return folder, nil
}
