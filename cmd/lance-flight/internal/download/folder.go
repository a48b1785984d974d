package download

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"unicode"
)

// maxNameBytes leaves room for a counter within the 255 bytes that file systems give a name.
const maxNameBytes = 240

// SafeName turns any text into a relative path that only leads down. An absolute path or a URI keeps its folders.
func SafeName(name string) string {
	if _, rest, isURI := strings.Cut(name, "://"); isURI {
		name = rest
	}
	var parts []string
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' || r == '\\' }) {
		part = strings.Map(func(r rune) rune {
			if unicode.IsControl(r) || (runtime.GOOS == "windows" && strings.ContainsRune(`<>:"|?*`, r)) {
				return '_'
			}
			return r
		}, part)
		if extension := path.Ext(part); len(part) > maxNameBytes+len("~1234567890") {
			extension = extension[:min(len(extension), 16)]
			part = strings.ToValidUTF8(part[:maxNameBytes-len(extension)]+extension, "")
		}
		switch {
		case part == ".":
		case part == "..":
			parts = append(parts, "__")
		case !filepath.IsLocal(part): // A device on Windows.
			parts = append(parts, "_"+part)
		default:
			parts = append(parts, part)
		}
	}
	if len(parts) == 0 {
		return "_"
	}
	return strings.Join(parts, "/")
}

// folder is the target. It is made only once the server has accepted the read.
type folder struct {
	path string
	root *os.Root
	// taken holds the names given out, and counters the last number that a wanted name was told apart with.
	taken    map[string]bool
	counters map[string]int
	// inner is the folder that the last file went to, at innerPath.
	inner     *os.Root
	innerPath string
}

func (f *folder) open() (err error) {
	if f.root != nil {
		return nil
	}
	if err = os.MkdirAll(f.path, 0o777); err == nil {
		f.root, err = os.OpenRoot(f.path)
	}
	f.counters = map[string]int{}
	return err
}

func (f *folder) close() {
	for _, root := range []*os.Root{f.inner, f.root} {
		if root != nil {
			_ = root.Close()
		}
	}
}

// claim returns a safe name that no other row of this download has.
func (f *folder) claim(asked string) string {
	wanted := SafeName(asked)
	fold := func(name string) string { return name }
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		fold = strings.ToLower
	}
	name, extension := wanted, path.Ext(wanted)
	for f.taken[fold(name)] {
		f.counters[wanted]++
		name = fmt.Sprint(strings.TrimSuffix(wanted, extension), "~", f.counters[wanted]+1, extension)
	}
	f.taken[fold(name)] = true
	return name
}

// enter makes and opens a folder one step at a time. An os.Root alone would follow a link that stays inside it.
func (f *folder) enter(dir string) error {
	if f.inner != nil && f.innerPath == dir {
		return nil
	}
	current, err := f.root.OpenRoot(".")
	if err != nil {
		return err
	}
	for part := range strings.SplitSeq(dir, "/") {
		next, err := descend(current, part)
		_ = current.Close()
		if err != nil {
			return err
		}
		current = next
	}
	if f.inner != nil {
		_ = f.inner.Close()
	}
	f.inner, f.innerPath = current, dir
	return nil
}

func descend(parent *os.Root, name string) (*os.Root, error) {
	if err := parent.Mkdir(name, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	switch info, err := parent.Lstat(name); {
	case err != nil:
		return nil, err
	case info.Mode()&fs.ModeSymlink != 0:
		return nil, fmt.Errorf("%q is a symbolic link, which is never followed", name)
	case !info.IsDir():
		return nil, fmt.Errorf("%q is a file, not a folder", name)
	}
	return parent.OpenRoot(name)
}

// pendingFile gets its name only when it is whole. Renaming replaces a link of that name, and does not follow it.
type pendingFile struct {
	*os.File
	folder          *os.Root
	temporary, name string
}

func (f *folder) create(name string) (*pendingFile, error) {
	if err := f.enter(path.Dir(name)); err != nil {
		return nil, err
	}
	p := &pendingFile{folder: f.inner, temporary: ".partial-" + rand.Text(), name: path.Base(name)}
	var err error
	if p.File, err = p.folder.OpenFile(p.temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *pendingFile) finish() error {
	if err := p.Close(); err != nil {
		return err
	}
	if err := p.folder.Rename(p.temporary, p.name); err != nil {
		return cmp.Or(errors.Unwrap(err), err) // The temporary name would mean nothing to the user.
	}
	p.temporary = ""
	return nil
}

// abandon removes a file that was not finished.
func (p *pendingFile) abandon() {
	if p != nil && p.temporary != "" {
		_ = p.Close()
		_ = p.folder.Remove(p.temporary)
		p.temporary = ""
	}
}
