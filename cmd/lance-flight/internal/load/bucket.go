package load

import (
	"context"
	"fmt"
	"io"
	"iter"
	"path"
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
		file := foundFile{path: filepath.Join(folder, object.Name), kind: object.ContentType}
		switch {
		case object.URI == "":
			unnamable = append(unnamable, object.Name)
		case w.hides(object.Name):
			w.hidden = append(w.hidden, file.path)
		case w.took(prefix, object.Name):
			w.found++
		default:
			file.content = content{uri: object.URI, size: object.Size, listed: true}
			if err := w.addObject(file); err != nil {
				return "", err
			}
		}
	}
	w.prefixes = append(w.prefixes, prefix)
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

// took reports whether an earlier source had an object under this prefix too.
func (w *walk) took(prefix location.Location, name string) bool {
	prefix.Key = path.Join(prefix.Key, name)
	return slices.ContainsFunc(w.prefixes, func(earlier location.Location) bool {
		rest, within := prefix.Within(earlier)
		return within && !w.hides(rest)
	})
}

// addObject keeps no more than a batch of objects in memory.
func (w *walk) addObject(object foundFile) error {
	w.found++
	w.files = append(w.files, object)
	if len(w.files) < batchRows {
		return nil
	}
	var encoded []byte
	for _, file := range w.files {
		encoded = appendText(appendText(appendContents(encoded, []content{file.content}), file.path), file.kind)
	}
	section, err := w.plan.shelf.file.Add(func(to io.Writer) error {
		_, err := to.Write(encoded)
		return err
	})
	w.shelved = append(w.shelved, section)
	w.files = w.files[:0]
	return err
}

// batches yields all of a walk's files, no more than a sheet of them at a time.
func (w *walk) batches() iter.Seq2[[]foundFile, error] {
	return func(yield func([]foundFile, error) bool) {
		for _, section := range w.shelved {
			if !yield(readObjects(section)) {
				return
			}
		}
		for files := range slices.Chunk(w.files, sheetRows) {
			if !yield(files, nil) {
				return
			}
		}
	}
}

func readObjects(section *io.SectionReader) (files []foundFile, err error) {
	encoded := make([]byte, section.Size())
	if _, err := section.ReadAt(encoded, 0); err != nil {
		return nil, err
	}
	for d := (contentDecoder{encoded}); len(d.rest) > 0; {
		files = append(files, foundFile{content: d.next()[0], path: d.text(), kind: d.text()})
	}
	return files, nil
}
