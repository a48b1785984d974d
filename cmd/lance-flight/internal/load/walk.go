package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/shard"
	"github.com/lance-flight/lance-flight/internal/location"
)

// foundFile is a file, an object or a member of a ZIP.
type foundFile struct {
	// path is absolute. A bucket is a folder at the top, and a ZIP is a folder where it lies.
	path    string
	content content
	// kind is the media type, if the listing gave it.
	kind string
}

// walk lists the files under some folders, in the order of their names.
type walk struct {
	plan *Plan
	// root is the deepest folder that holds all the sources.
	root string
	// files follow those that a long listing of a bucket has put on the shelf.
	files   []foundFile
	shelved []*io.SectionReader
	seen    map[string]bool
	// prefixes holds the folders of buckets that have been listed.
	prefixes []location.Location
	// found counts the files, each as often as a source has it.
	found int
	// hidden and odd hold what was passed over.
	hidden, odd []string
	// empty holds the folders with no file to put, at any depth.
	empty []string
}

func (p *Plan) newWalk() *walk { return &walk{plan: p, seen: map[string]bool{}} }

// walkSources finds at least one file, and tells the plan what it passed over.
func (p *Plan) walkSources(ctx context.Context, sources []string) (*walk, error) {
	w := p.newWalk()
	for _, source := range sources {
		before := w.found
		folder, err := w.source(ctx, source)
		if err != nil {
			return nil, err
		}
		if p.options.Remove && w.found == before {
			return nil, fmt.Errorf("%s: no files to sync; if it is mounted and meant to be empty, delete its rows",
				source)
		}
		w.root = commonFolder(w.root, folder)
	}
	if len(w.hidden) > 0 {
		p.note("passed over hidden files and folders: %d, such as %s; --include-hidden takes them",
			len(w.hidden), w.hidden[0])
	}
	w.noteOdd()
	for _, path := range slices.Concat(w.hidden, w.odd) {
		p.passedOver[plainName(w.nameOf(path))] = true
	}
	for _, path := range w.empty {
		p.emptyFolders[plainName(w.nameOf(path))] = path
	}
	if w.found == 0 {
		return nil, fmt.Errorf("%s: no files to put", strings.Join(sources, ", "))
	}
	return w, nil
}

func (w *walk) noteOdd() {
	if len(w.odd) > 0 {
		w.plan.note("passed over broken links, links to folders and special files: %d, such as %s",
			len(w.odd), w.odd[0])
	}
}

// nameOf returns a path from the root, with slashes.
func (w *walk) nameOf(path string) string {
	relative, _ := filepath.Rel(w.root, path)
	return filepath.ToSlash(relative)
}

// source adds the files of one source, and returns the folder that it is or lies in.
func (w *walk) source(ctx context.Context, source string) (string, error) {
	if isURI(source) {
		return w.bucket(ctx, source)
	}
	path, err := realPath(source)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", pathError(source, err)
	case info.IsDir():
		return path, w.folder(ctx, path)
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is not a regular file", source)
	case w.unzips(path):
		return w.zip(ctx, path)
	}
	w.add(foundFile{path: path, content: w.plan.fileContent(path, info)})
	return filepath.Dir(path), nil
}

func (w *walk) add(file foundFile) {
	w.found++
	if !w.seen[file.path] {
		w.seen[file.path] = true
		w.files = append(w.files, file)
	}
}

func (w *walk) folder(ctx context.Context, folder string) error {
	entries, err := os.ReadDir(folder)
	if err = errors.Join(ctx.Err(), err); err != nil {
		return pathError(folder, err)
	}
	before := w.found
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		if w.hides(entry.Name()) {
			w.hidden = append(w.hidden, path)
			continue
		}
		if entry.IsDir() {
			if err := w.folder(ctx, path); err != nil {
				return err
			}
			continue
		}
		switch info, err := os.Stat(path); {
		case err != nil && entry.Type()&fs.ModeSymlink == 0:
			return pathError(path, err)
		case err != nil || !info.Mode().IsRegular():
			w.odd = append(w.odd, path)
		case w.unzips(path):
			if _, err := w.zip(ctx, path); err != nil {
				return err
			}
		default:
			w.add(foundFile{path: path, content: w.plan.fileContent(path, info)})
		}
	}
	if w.found == before {
		w.empty = append(w.empty, folder)
	}
	return nil
}

func (w *walk) unzips(path string) bool {
	return isZip(path) && slices.Contains(MediaFolders, w.plan.options.Format)
}

// hides reports whether a name with slashes is passed over as hidden.
func (w *walk) hides(name string) bool {
	return !w.plan.options.IncludeHidden && slices.ContainsFunc(strings.Split(name, "/"), isHidden)
}

// isHidden also knows what Windows and macOS leave in folders of pictures.
func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") || name == "Thumbs.db" || name == "desktop.ini" || name == "__MACOSX"
}

func commonFolder(a, b string) string {
	for a != "" && a != filepath.Dir(a) {
		if relative, err := filepath.Rel(a, b); err == nil && filepath.IsLocal(relative) {
			break
		}
		a = filepath.Dir(a)
	}
	if a == "" {
		return b
	}
	return a
}

// realPath gives one name to a source however the user spells the way to it, but keeps its own last name.
func realPath(source string) (string, error) {
	absolute, err := filepath.Abs(source)
	if err != nil {
		return "", err
	}
	folder, err := filepath.EvalSymlinks(filepath.Dir(absolute))
	if err != nil {
		return "", pathError(source, err)
	}
	return filepath.Join(folder, filepath.Base(absolute)), nil
}

// tarsIn returns the tars under a folder, or the source itself if it is a file.
func (p *Plan) tarsIn(ctx context.Context, source string) ([]string, error) {
	if info, err := os.Stat(source); err != nil || !info.IsDir() {
		return []string{source}, err
	}
	w := p.newWalk()
	if err := w.folder(ctx, source); err != nil {
		return nil, err
	}
	for _, path := range slices.Concat(w.hidden, w.odd) {
		p.passOverTars(path)
	}
	for _, path := range w.odd {
		if _, err := os.Stat(path); err == nil {
			p.passOverTars(path + string(filepath.Separator)) // This way the walk follows a link to a folder.
		} else if !shard.IsTar(path) {
			w.empty = append(w.empty, path)
		}
	}
	if len(w.empty) > 0 {
		p.emptyFolders[""] = w.empty[0] // A shard's name does not say which folder it was in.
	}
	var tars []string
	for _, file := range w.files {
		if shard.IsTar(file.path) {
			tars = append(tars, file.path)
		}
	}
	if len(tars) == 0 {
		return nil, fmt.Errorf("%s: no tars to put", source)
	}
	if others := len(w.files) - len(tars); others > 0 {
		p.note("passed over files under %s that are not tars: %d", source, others)
	}
	return tars, nil
}

// passOverTars keeps a sync from removing the rows of the tars at or under a path.
func (p *Plan) passOverTars(root string) {
	if !p.options.Remove {
		return
	}
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		for _, name := range endings(path) {
			if shard.IsTar(name) {
				p.passedOver[plainName(name)] = true
			}
		}
		return nil
	})
}
