package load

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// locator finds the local files that one manifest lists.
type locator struct {
	// folders holds where a relative path may start. The first path that is found decides for all.
	folders  []string
	sawBlank bool
	// within, if set, holds the only files that there are, by name.
	within map[string]content
}

// newLocator takes the folder that the manifest was found under, or "".
func newLocator(manifest, root, relativeTo string) *locator {
	folders := []string{relativeTo}
	if relativeTo == "" {
		folders = []string{filepath.Dir(manifest), cmp.Or(root, "."), "."}
	}
	for i, folder := range folders {
		if absolute, err := filepath.Abs(folder); err == nil {
			folders[i] = absolute
		}
		if resolved, err := filepath.EvalSymlinks(folders[i]); err == nil {
			folders[i] = resolved
		}
	}
	return &locator{folders: slices.Compact(folders)}
}

func isFileURI(text string) bool { return strings.HasPrefix(strings.ToLower(text), "file:") }

// find returns the absolute path of a regular file. It allows for the spaces, backslashes and decomposed accents that a
// path picks up on its way between systems.
func (l *locator) find(text string) (string, fs.FileInfo, error) {
	trimmed := strings.TrimSpace(text)
	if isFileURI(trimmed) {
		uri, err := url.Parse(trimmed)
		if err != nil || (uri.Host != "" && uri.Host != "localhost") || strings.ContainsAny(trimmed, "?#") {
			return "", nil, fmt.Errorf("%q is not the URI of a local file, such as file:///data/my%%20cat.jpg", trimmed)
		}
		text, trimmed = uri.Path, uri.Path
	}
	slashed := strings.ReplaceAll(trimmed, `\`, "/")
	spellings := slices.Compact([]string{text, trimmed, slashed, norm.NFC.String(slashed), norm.NFD.String(slashed)})
	var failure error
	for _, folder := range l.folders {
		for _, spelling := range spellings {
			path := filepath.FromSlash(spelling)
			if !filepath.IsAbs(path) {
				path = filepath.Join(folder, path)
			}
			info, err := os.Stat(path)
			if err == nil && info.Mode().IsRegular() {
				if !filepath.IsAbs(spelling) {
					l.folders = []string{folder}
				}
				return path, info, nil
			}
			failure = cmp.Or(failure, err, errors.New("not a regular file"))
		}
	}
	if errors.Is(failure, fs.ErrNotExist) && !filepath.IsAbs(trimmed) {
		return "", nil, fmt.Errorf("there is no file %q in %s; --relative-to names the folder that paths start from",
			text, l.folders[0])
	}
	return "", nil, pathError(fmt.Sprintf("%q", text), failure)
}
