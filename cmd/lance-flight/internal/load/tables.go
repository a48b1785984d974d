package load

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/internal/set"
)

const splitColumn = "split"

// filesOf returns the shards that the sources are or hold, with the columns that their paths give.
func (m *manifest) filesOf(ctx context.Context, sources []string) ([]tabular.File, error) {
	var files []tabular.File
	var loose []string
	splits := map[string]string{}
	for _, source := range sources {
		if info, err := os.Stat(source); err != nil || !info.IsDir() {
			files = append(files, tabular.File{Path: source})
			loose = append(loose, source)
			continue
		}
		found, err := m.filesIn(ctx, source, splits)
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	if err := m.addOuterPartitions(files); err != nil {
		return nil, err
	}
	maps.Copy(splits, shardSplits(loose))
	// A dataset that was made without the column goes on without it.
	p, several := m.plan, len(set.Distinct(slices.Collect(maps.Values(splits)))) > 1
	wanted := !p.Adds(splitColumn) || (p.target == nil && (several || len(loose) < len(sources)))
	if several && !wanted && !p.options.Merging {
		p.note("%q has no column %q, so it will not tell these splits apart", p.dataset.Name(), splitColumn)
	}
	for i, file := range files {
		if split, found := splits[file.Path]; found && wanted && !p.options.Merging {
			files[i].Constants = append(files[i].Constants, tabular.Constant{Name: splitColumn, Text: &split})
		}
	}
	return files, nil
}

// addOuterPartitions adds the columns of the partitions that were named, as with set/label=*, or that named files are
// in. A new dataset gets those that tell the files apart, and an old one those that it has.
func (m *manifest) addOuterPartitions(files []tabular.File) error {
	p := m.plan
	outer, values := make([][]tabular.Constant, len(files)), map[string][]string{}
	for i, file := range files {
		if file.Path == "-" || p.options.Merging {
			continue
		}
		folder, err := filepath.Abs(cmp.Or(m.roots[file.Path], filepath.Dir(file.Path)))
		if err != nil {
			return err
		}
		for ; strings.Index(filepath.Base(folder), "=") > 0; folder = filepath.Dir(folder) {
			constant := partitionsOf(filepath.Base(folder) + "/")[0]
			outer[i] = slices.Insert(outer[i], 0, constant)
			values[constant.Name] = append(values[constant.Name], filepath.Base(folder))
		}
	}
	wanted := map[string]bool{}
	for column, folders := range values {
		wanted[column] = !p.Adds(column) || (p.target == nil && len(set.Distinct(folders)) > 1)
	}
	for i, file := range files {
		kept := slices.DeleteFunc(outer[i], func(c tabular.Constant) bool { return !wanted[c.Name] })
		files[i].Constants = slices.Concat(kept, file.Constants)
	}
	return nil
}

// filesIn finds the tables under a folder as pyarrow does, and adds their splits as datasets sees them.
func (m *manifest) filesIn(ctx context.Context, folder string, splits map[string]string) ([]tabular.File, error) {
	p := m.plan
	names, err := p.tablesIn(ctx, folder)
	if err != nil {
		return nil, err
	}
	var found map[string]string
	if !slices.ContainsFunc(names, func(name string) bool { return len(partitionsOf(name)) > 0 }) {
		if found, err = hubSplits(folder, names); err != nil {
			return nil, fmt.Errorf("%s: %w", folder, err)
		}
	}
	var files []tabular.File
	var others []string
	classes := cardClasses(folder)
	for _, name := range names {
		path := filepath.Join(folder, filepath.FromSlash(name))
		if split, assigned := found[name]; assigned {
			splits[path] = split
		} else if len(found) > 0 {
			others = append(others, path)
			continue
		}
		m.roots[path] = folder
		files = append(files, tabular.File{Path: path, Constants: partitionsOf(name), Classes: classes})
	}
	if len(others) > 0 {
		p.note("passed over tables that are in none of the splits: %d, such as %s; name them to put them",
			len(others), others[0])
	}
	return files, nil
}

// tablesIn returns the names, from a folder, of its files in the format that was asked for.
func (p *Plan) tablesIn(ctx context.Context, folder string) ([]string, error) {
	w := p.newWalk()
	if err := w.folder(ctx, folder); err != nil {
		return nil, err
	}
	w.noteOdd()
	var names, others []string
	format := p.tableFormat()
	for _, file := range w.files {
		name, err := filepath.Rel(folder, file.path)
		if err != nil {
			return nil, err
		}
		name = filepath.ToSlash(name)
		switch parts := strings.Split(name, "/"); {
		case parts[0] == "_delta_log":
			return nil, fmt.Errorf("%s is a Delta table, whose files also hold rows that were deleted; "+
				"name the files of one version, as DeltaTable.file_uris lists them", folder)
		case slices.ContainsFunc(parts, isBookkeeping):
		case tabular.FormatOf(name) == format, format == tabular.Parquet && tabular.IsParquet(file.path):
			names = append(names, name)
		default:
			others = append(others, file.path)
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s: no %s files to put", folder, format)
	}
	if len(others) > 0 {
		p.note("passed over files that are not %s: %d, such as %s", format, len(others), others[0])
	}
	return names, nil
}

// isBookkeeping knows what Spark and Hugging Face leave beside tables, such as _SUCCESS.
func isBookkeeping(name string) bool {
	return (strings.HasPrefix(name, "_") && !strings.Contains(name, "=")) || slices.Contains(hubDescriptions, name)
}

// partitionsOf returns the columns that Hive's folders, as in label=cat/, give the file under them.
func partitionsOf(name string) (constants []tabular.Constant) {
	folders := strings.Split(name, "/")
	for _, folder := range folders[:len(folders)-1] {
		key, value, found := strings.Cut(folder, "=")
		if !found || key == "" {
			continue
		}
		constant := tabular.Constant{Name: unescape(key), Text: new(unescape(value))}
		if value == "__HIVE_DEFAULT_PARTITION__" {
			constant.Text = nil
		}
		constants = append(constants, constant)
	}
	return constants
}

// unescape leaves text as it is if no writer escaped it, as with 100%.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
