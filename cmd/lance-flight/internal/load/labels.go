package load

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const labelColumn = "label"

// kindOfFile matches the names of folders that say what kind of file they hold, and not of which class.
var kindOfFile = regexp.MustCompile(
	`^(?i)((jpeg)?image|img|photo|picture|frame|mask|audio|wav|clip|video|file|annotation|label)s?$|^(?i)data$`)

// labelTraits labels each file with the folder of its class, if that was asked for. Each of several sources may be one.
func (w *walk) labelTraits(severalSources bool) ([]fileTrait, error) {
	if !w.plan.options.LabelFromDir {
		return nil, nil
	}
	if depth := w.plan.options.LabelDepth; depth > 0 {
		return []fileTrait{{labelColumn, func(path string) string { return folderAbove(path, depth) }}}, nil
	}
	folders, err := w.subfolders()
	if err != nil {
		return nil, err
	}
	labels, distinct := map[string]string{}, map[string]bool{}
	var passed string
	for folder := range folders.inner {
		class := folder
		for folders.isPartOfClass(class) {
			passed = max(passed, class)
			class = filepath.Dir(class)
		}
		labels[folder] = filepath.Base(class)
		distinct[labels[folder]] = true
	}
	for label := range distinct {
		if len(distinct) == 1 && kindOfFile.MatchString(label) {
			return nil, fmt.Errorf("--label-from-dir would label every file %q; "+
				"--label-depth 2 takes the folder above that, and --label-depth 1 keeps it", label)
		}
	}
	if passed != "" {
		w.plan.note("the files in folders such as %s have the label of the folder above; --label-depth chooses another",
			w.nameOf(passed))
	}
	// Beside the folders of the classes, a loose file has no class.
	if severalSources || len(labels) == 0 {
		labels[w.root] = filepath.Base(w.root)
	}
	return []fileTrait{{labelColumn, func(path string) string { return labels[filepath.Dir(path)] }}}, nil
}

// folderAbove returns the name of the folder that many levels above a file, or "".
func folderAbove(path string, depth int) string {
	parts := strings.Split(filepath.ToSlash(path), "/")
	return parts[max(len(parts)-1-depth, 0)]
}

// subfolders is the shape of the folders under a walk's root that lead to files.
type subfolders struct {
	root string
	// inner holds those that have files of their own, and children the names of the folders in each.
	inner    map[string]bool
	children map[string][]string
	// alone counts, by name, those that have no folder beside them.
	alone map[string]int
}

func (w *walk) subfolders() (subfolders, error) {
	s := subfolders{root: w.root, inner: map[string]bool{}, children: map[string][]string{}, alone: map[string]int{}}
	for files, err := range w.batches() {
		if err != nil {
			return s, err
		}
		for _, file := range files {
			s.inner[filepath.Dir(file.path)] = true
		}
	}
	delete(s.inner, w.root)
	seen := map[string]bool{w.root: true}
	for folder := range s.inner {
		for ; !seen[folder]; folder = filepath.Dir(folder) {
			seen[folder] = true
			s.children[filepath.Dir(folder)] = append(s.children[filepath.Dir(folder)], filepath.Base(folder))
		}
	}
	for _, names := range s.children {
		if len(names) == 1 {
			s.alone[names[0]]++
		}
	}
	return s, nil
}

// isPartOfClass reports whether a folder only arranges the files of the class above it, as in n01/images: it and those
// beside it are named for kinds of file, or several folders hold nothing but one of its name.
func (s subfolders) isPartOfClass(folder string) bool {
	parent := filepath.Dir(folder)
	if parent == s.root || splitNamed(filepath.Base(parent)) != "" {
		return false
	}
	names := s.children[parent]
	return len(names) == 1 && s.alone[names[0]] > 1 ||
		!slices.ContainsFunc(names, func(name string) bool { return !kindOfFile.MatchString(name) })
}
