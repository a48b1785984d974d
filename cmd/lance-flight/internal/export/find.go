package export

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/shard"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
)

// isPart knows, for each format, the names of the files that a put of it reads, whoever wrote them.
var isPart = map[string]func(name string) bool{
	Parquet:     func(name string) bool { return tabular.FormatOf(name) == tabular.Parquet },
	WebDataset:  func(name string) bool { return shard.IsTar(strings.ToLower(name)) },
	ImageFolder: regexp.MustCompile(`^metadata\.(parquet|jsonl|csv)$`).MatchString,
}

// Find returns the shards or the metadata files that a source has if it is an export or a part of one, and their
// format. Only a whole export is found without a format. Open tells whether they are still as they were written.
func Find(source, format string) ([]string, string, error) {
	info, err := os.Stat(source)
	if err != nil || (isPart[format] == nil && format != "") {
		return nil, "", nil //nolint:nilerr // It is no export, and whatever reads it instead names its fault.
	}
	if info.Mode().IsRegular() {
		for _, own := range []string{Parquet, WebDataset} {
			if isPart[own](info.Name()) && (format == "" || format == own) {
				return []string{source}, own, nil
			}
		}
		return nil, "", nil
	}
	var record Result
	text, err := os.ReadFile(filepath.Join(source, recordName))
	switch {
	case !info.IsDir(), errors.Is(err, fs.ErrNotExist) && format == "":
		return nil, "", nil
	case errors.Is(err, fs.ErrNotExist):
		record.Format = format
	case err != nil:
		return nil, "", err
	case json.Unmarshal(text, &record) != nil || isPart[record.Format] == nil:
		return nil, "", fmt.Errorf("%s is an export that was not finished, or its %s is damaged", source, recordName)
	case format != "" && format != record.Format:
		return nil, "", nil
	}
	files, err := record.filesIn(source)
	return files, record.Format, err
}

// filesIn returns the files that an export lists, and then any others of their kind.
func (r *Result) filesIn(folder string) ([]string, error) {
	var found []string
	err := filepath.WalkDir(folder+string(filepath.Separator), func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		file = filepath.Clean(file)
		hidden := entry.Name()[0] == '.' && file != filepath.Clean(folder)
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if isPart[r.Format](entry.Name()) && !hidden && !entry.IsDir() {
			found = append(found, file)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(found)
	var files []string
	listed := map[string]bool{}
	for _, name := range r.Files {
		file := filepath.Join(folder, filepath.FromSlash(name))
		if _, present := slices.BinarySearch(found, file); !present {
			return nil, fmt.Errorf("%s is an export that lacks %q; copy it again, or remove its %s to put the rest",
				folder, name, recordName)
		}
		files = append(files, file)
		listed[file] = true
	}
	return append(files, slices.DeleteFunc(found, func(file string) bool { return listed[file] })...), nil
}
