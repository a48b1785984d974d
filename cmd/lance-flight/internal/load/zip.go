package load

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

func isZip(name string) bool { return strings.EqualFold(filepath.Ext(name), ".zip") }

// zip adds the members of a ZIP, and returns the folder that stands for it: its path without the extension.
func (w *walk) zip(ctx context.Context, file string) (string, error) {
	if w.plan.options.Reference {
		return "", fmt.Errorf("%s: a ZIP's members cannot be referred to; unzip it, or leave out --reference", file)
	}
	folder := strings.TrimSuffix(file, filepath.Ext(file))
	if w.seen[file] {
		return folder, nil
	}
	w.seen[file] = true
	archive, err := zip.OpenReader(file)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return "", fmt.Errorf("%w; it may have been cut short, so fetch it again", pathError(file, err))
	}
	defer archive.Close()
	slices.SortStableFunc(archive.File, func(a, b *zip.File) int { return strings.Compare(a.Name, b.Name) })
	for _, member := range archive.File {
		if err := errors.Join(ctx.Err(), w.addMember(folder, member)); err != nil {
			return "", fmt.Errorf("%s: member %q: %w", file, member.Name, err)
		}
	}
	return folder, nil
}

func (w *walk) addMember(folder string, member *zip.File) error {
	name := path.Clean(strings.ReplaceAll(member.Name, `\`, "/"))
	found := foundFile{path: filepath.Join(folder, name)}
	switch {
	case member.Mode().IsDir():
	case !fs.ValidPath(name):
		return errors.New("its name leads out of the ZIP or is not UTF-8; unzip it, and put the folder")
	case w.hides(name):
		w.hidden = append(w.hidden, found.path)
	case !member.Mode().IsRegular():
		w.odd = append(w.odd, found.path)
	case w.seen[found.path]:
		return fmt.Errorf("%s is among the sources already; put only the ZIP or only the folder", found.path)
	default:
		var err error
		if found.content, err = w.plan.extract(member); err != nil {
			return err
		}
		w.add(found)
	}
	return nil
}

// extract copies a member to the temporary folder, where only its extension is kept of its name.
func (p *Plan) extract(member *zip.File) (content, error) {
	const encrypted = 1
	from, err := member.Open()
	if errors.Is(err, zip.ErrAlgorithm) || member.Flags&encrypted != 0 {
		return content{}, errors.New("it is encrypted, or not compressed with deflate; unzip it, and put the folder")
	}
	if err != nil {
		return content{}, err
	}
	defer from.Close()
	to, err := p.scratch.create(path.Ext(plainName(member.Name)))
	if err != nil {
		return content{}, err
	}
	size, err := io.Copy(to, from)
	return content{file: to.Name(), size: size}, errors.Join(err, to.Close())
}
