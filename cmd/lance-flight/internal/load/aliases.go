package load

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/spool"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
)

// A file's name depends on where the command started from, so two files may get one name, and one file two. Only their
// contents can tell, once they have been compared.

// compareAndRename compares the sources with the dataset, under the names that their contents show to be theirs.
func (p *Plan) compareAndRename(ctx context.Context) error {
	if err := p.compare(ctx); err != nil {
		return err
	}
	// With --on the user has said what tells rows apart, and a sync gives the rows the names of the sources.
	if len(p.options.Put.Key) > 0 || p.options.Remove {
		return nil
	}
	if err := p.separateShards(ctx); err != nil {
		return err
	}
	if err := p.recognizeSubfolder(ctx); err != nil {
		return err
	}
	if err := p.recognizeFolders(ctx); err != nil {
		return err
	}
	return p.checkSameFolder()
}

// renameRows sets the name of each row that has one. What a comparison found under another name no longer holds.
func renameRows(sheets []*sheet, nameOf func(id rowID, name string) string) error {
	for i, s := range sheets {
		for r := range eachRun([]run{s.whole()}) {
			column, names := s.column(s.name), array.NewStringBuilder(heap)
			for index := range r.rows() {
				row := &s.rows[index]
				name := nameOf(idOf(i, index), row.name())
				names.AppendValues([]string{name}, []bool{column.values.IsValid(index)})
				if name != row.name() {
					row.state = absent
				}
			}
			column.values = names.NewArray()
			if err := s.save(); err != nil {
				return err
			}
		}
	}
	return nil
}

// compareAs renames the rows of some sheets, and compares again.
func (p *Plan) compareAs(ctx context.Context, sheets []*sheet, nameOf func(id rowID, name string) string) error {
	if err := renameRows(sheets, nameOf); err != nil {
		return err
	}
	return p.compare(ctx)
}

func (r *sourceRow) name() string {
	return tabular.TextAt(r.sheet.column(r.sheet.name).values, r.index)
}

// separateShards keeps SkipExisting from taking a shard for another with its name and keys.
func (p *Plan) separateShards(ctx context.Context) error {
	if !p.options.SkipExisting {
		return nil
	}
	var sources []string
	bySource, taken := map[string][]*sheet{}, map[string]bool{}
	for _, s := range p.sheets {
		if s.aliases != nil && slices.Contains(s.key, s.name) {
			sources = append(sources, s.source)
			bySource[s.source] = append(bySource[s.source], s)
			taken[s.rows[0].name()] = true
		}
	}
	renamed := false
	for _, source := range slices.Compact(sources) {
		sheets := bySource[source]
		others := runsOf(sheets, (*sourceRow).hasOtherFiles)
		if len(others) == 0 {
			continue
		}
		first := &others[0].rows()[0]
		name := p.longerName(first, taken)
		known := runsOf(sheets, func(row *sourceRow) bool { return len(row.group.stored) > 0 })
		if name == "" || rowsIn(others) < rowsIn(known) {
			return InputError{fmt.Errorf("%s: %q has the %s with other content, so this may be another shard of that "+
				"name; --prefix NAME/ adds it as one, and --on key,shard skips the samples that differ",
				first.place(), p.dataset.Name(), first.key())}
		}
		p.note("%s: %q has other samples with these keys in shard %q, so this one is %q",
			source, p.dataset.Name(), first.name(), name)
		if err := renameRows(sheets, func(rowID, string) string { return name }); err != nil {
			return err
		}
		taken[name] = true
		renamed = true
	}
	if !renamed {
		return nil
	}
	return p.compare(ctx)
}

// hasOtherFiles reports whether the dataset has the row's key for another sample. One with blobs may have had its text
// edited in the dataset.
func (r *sourceRow) hasOtherFiles() bool {
	switch r.state {
	case absent:
		return len(r.group.stored) > 0 && r.group.spansShards()
	case cellsChanged:
		return !slices.ContainsFunc(r.sheet.columns, func(c sheetColumn) bool { return c.holdsFiles() })
	}
	return r.differs()
}

// longerName returns a shard's name with as few more of its folders as make it new, or "".
func (p *Plan) longerName(row *sourceRow, taken map[string]bool) string {
	for _, alias := range slices.Backward(row.sheet.aliases) {
		if name := p.options.Prefix + alias; len(name) > len(row.name()) && !taken[name] {
			return name
		}
	}
	return ""
}

// folderSheets returns the sheets whose rows are the files of folders, and are known by their paths.
func (p *Plan) folderSheets() []*sheet {
	return slices.DeleteFunc(slices.Clone(p.sheets), func(s *sheet) bool {
		return s.root == "" || !slices.Equal(s.key, []string{s.name})
	})
}

// hasSameFiles reports whether the dataset has the row's key with its files, whatever its cells are.
func (r *sourceRow) hasSameFiles() bool { return r.state == unchanged || r.state == cellsChanged }

// areOneFolder reports whether most files of the smaller of two folders are equal. A few, such as a licence, do not
// make them one.
func areOneFolder(files, stored, equal int64) bool { return 2*equal > min(files, stored) }

// checkSameFolder keeps SkipExisting from taking a folder for another whose files have the same names.
func (p *Plan) checkSameFolder() error {
	sheets := p.folderSheets()
	others := runsOf(sheets, func(row *sourceRow) bool { return row.state == blobsChanged })
	if !p.options.SkipExisting || rowsIn(others) < 2 || len(runsOf(sheets, (*sourceRow).hasSameFiles)) > 0 {
		return nil
	}
	return InputError{fmt.Errorf("%s: %q has the %s with other content, and none of these files, so this may be "+
		"another folder; --prefix NAME/ adds it as one, and --on %s skips the files that differ",
		others[0].place(), p.dataset.Name(), others[0].key(), others[0].sheet.name)}
}

// recognizeSubfolder finds that the sources were put before as a part of a folder above them, where the paths of
// their files started. All their files get such paths. One equal file is too little to override a path.
func (p *Plan) recognizeSubfolder(ctx context.Context) error {
	all := p.folderSheets()
	sheets := slices.DeleteFunc(slices.Clone(all), func(s *sheet) bool { return s.root != all[0].root })
	files, equal := rowsIn(runsOf(sheets, everyRow)), rowsIn(runsOf(sheets, (*sourceRow).hasSameFiles))
	if equal == files || equal == int64(p.described.Rows) {
		return nil
	}
	stored, err := p.storedUnder(ctx, sheets[0])
	if err != nil {
		return err
	}
	prefix := p.options.Prefix
	for _, folder := range slices.Sorted(maps.Keys(stored)) {
		longer := func(_ rowID, name string) string { return folder + strings.TrimPrefix(name, prefix) }
		if err := p.compareAs(ctx, sheets, longer); err != nil {
			return err
		}
		found := rowsIn(runsOf(sheets, (*sourceRow).hasSameFiles))
		if found > max(equal, 1) && areOneFolder(files, stored[folder], found) {
			p.note("%s was put before, so the paths of its files start with %q", sheets[0].root, folder)
			return nil
		}
		given := func(_ rowID, name string) string { return prefix + strings.TrimPrefix(name, folder) }
		if err := p.compareAs(ctx, sheets, given); err != nil {
			return err
		}
	}
	return nil
}

// storedUnder counts the dataset's paths by the ending of a sheet's root that they start with, the prefix included.
func (p *Plan) storedUnder(ctx context.Context, s *sheet) (map[string]int64, error) {
	folders, counts := endings(s.root), map[string]int64{}
	for i, folder := range folders {
		folders[i] = p.options.Prefix + folder + "/"
	}
	n := naming{prefix: p.options.Prefix}
	err := n.eachStored(ctx, p.pinned, s.name, func(name, _ string) {
		for _, folder := range folders {
			if strings.HasPrefix(name, folder) {
				counts[folder]++
			}
		}
	})
	return counts, err
}

// earlierName is what the dataset may call a file: its path without a leading folder.
type earlierName struct{ given, folder, stored string }

// recognizeFolders finds the folders that were put on their own before, when the paths of their files started inside
// them. Those files keep the paths that they have.
func (p *Plan) recognizeFolders(ctx context.Context) error {
	sheets := p.folderSheets()
	known := rowsIn(runsOf(sheets, func(row *sourceRow) bool { return row.state != absent }))
	unclaimed := int64(p.described.Rows) - known
	if unclaimed <= 0 || known == rowsIn(runsOf(sheets, everyRow)) {
		return nil
	}
	earlier, err := p.earlierNames(ctx, sheets)
	if err != nil || len(earlier) == 0 {
		return err
	}
	files := map[string]int64{}
	for row := range eachRow(runsOf(sheets, everyRow)) {
		for folder := range p.cutsOf(row.name()) {
			files[folder]++
		}
	}
	err = p.compareAs(ctx, sheets, func(id rowID, name string) string { return cmp.Or(earlier[id].stored, name) })
	if err != nil {
		return err
	}
	owners := p.ownersOf(sheets, earlier, func(folder string, equal int64) bool {
		return areOneFolder(files[folder], unclaimed, equal)
	})
	return p.compareAs(ctx, sheets, func(id rowID, name string) string {
		if e, found := earlier[id]; found && owners[e.stored] != e.given {
			return e.given
		}
		return name
	})
}

// ownersOf maps stored names to the given ones, for the folders in which enough files were found equal under them.
func (p *Plan) ownersOf(sheets []*sheet, earlier map[rowID]earlierName, isEnough func(folder string, equal int64) bool,
) map[string]string {
	equal := map[string]int64{}
	for row, id := range numbered(sheets) {
		if e, found := earlier[id]; found && row.hasSameFiles() {
			equal[e.folder]++
		}
	}
	owners, noted := map[string]string{}, map[string]bool{}
	for row, id := range numbered(sheets) {
		e, found := earlier[id]
		if !found || !isEnough(e.folder, equal[e.folder]) {
			continue
		}
		if _, owned := owners[e.stored]; !owned || row.hasSameFiles() {
			owners[e.stored] = e.given
		}
		if !noted[e.folder] {
			p.note("%s was put before, and its files keep the paths that they got then, such as %q", e.folder, e.stored)
		}
		noted[e.folder] = true
	}
	return owners
}

// cutsOf yields each leading folder of a path under the prefix, with the path that is left without it.
func (p *Plan) cutsOf(name string) iter.Seq2[string, string] {
	name = strings.TrimPrefix(name, p.options.Prefix)
	return func(yield func(folder, rest string) bool) {
		for i, c := range name {
			if c == '/' && !yield(strings.Clone(name[:i+1]), p.options.Prefix+name[i+1:]) {
				return
			}
		}
	}
}

// Who has a name, in the order in which equal names are sorted. To hasEnding is added the length of the folder before.
const (
	hasGiven = iota
	hasStored
	hasEnding
)

// earlierNames matches each new file to the longest stored path that ends its own, and that no source has.
func (p *Plan) earlierNames(ctx context.Context, sheets []*sheet) (map[rowID]earlierName, error) {
	var names spool.Sorter
	defer names.Close()
	add := func(name string, holder int, id rowID) {
		sum := xxh3.HashString128(name)
		names.Add(spool.Record{sum.Hi, sum.Lo, uint64(holder), uint64(id)})
	}
	for row, id := range numbered(sheets) {
		add(row.name(), hasGiven, 0)
		for folder, rest := range p.cutsOf(row.name()) {
			if row.state == absent {
				add(rest, hasEnding+len(folder), id)
			}
		}
	}
	n := naming{prefix: p.options.Prefix}
	err := n.eachStored(ctx, p.pinned, sheets[0].name, func(name, _ string) { add(name, hasStored, 0) })
	if err != nil {
		return nil, err
	}
	cuts := map[rowID]int{}
	var first spool.Record
	for record, err := range names.Sorted() {
		if err != nil {
			return nil, err
		}
		if !sameKey(record, first) {
			first = record
		}
		id, cut := rowID(record[3]), int(record[2])-hasEnding
		if first[2] == hasStored && cut > 0 {
			cuts[id] = min(cut, cmp.Or(cuts[id], cut))
		}
	}
	earlier := map[rowID]earlierName{}
	for row, id := range numbered(sheets) {
		if cut, found := cuts[id]; found {
			given := strings.Clone(row.name())
			name := given[len(n.prefix):]
			earlier[id] = earlierName{given: given, folder: name[:cut], stored: n.prefix + name[cut:]}
		}
	}
	return earlier, nil
}
