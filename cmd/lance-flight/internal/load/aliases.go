package load

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/client"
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
	return p.recognizeFolders(ctx)
}

// rename sets the name of each of a sheet's rows.
func (s *sheet) rename(nameOf func(row *sourceRow, name string) string) {
	column, names := s.column(s.name), array.NewStringBuilder(heap)
	for i := range s.rows {
		names.Append(nameOf(&s.rows[i], s.rows[i].name()))
	}
	column.values = names.NewArray()
}

func (r *sourceRow) name() string { return textAt(r.sheet.column(r.sheet.name).values, r.index) }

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
		for _, s := range sheets {
			s.rename(func(*sourceRow, string) string { return name })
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

// earlierName is what the dataset may call a file: its path without the leading folder.
type earlierName struct{ given, folder, stored string }

// recognizeFolders finds the folders that were put on their own before, when the paths of their files started inside
// them. Those files keep the paths that they have.
func (p *Plan) recognizeFolders(ctx context.Context) error {
	sheets := slices.DeleteFunc(slices.Clone(p.sheets), func(s *sheet) bool {
		return !s.walked || !slices.Equal(s.key, []string{s.name})
	})
	earlier, unclaimed, err := p.earlierNames(ctx, sheets)
	if err != nil || len(earlier) == 0 {
		return err
	}
	apply := func(nameOf func(*sourceRow, earlierName) string) error {
		for _, s := range sheets {
			s.rename(func(row *sourceRow, name string) string {
				if e, found := earlier[row]; found {
					return nameOf(row, e)
				}
				return name
			})
		}
		return p.compare(ctx)
	}
	files := map[string]int{}
	for row := range eachRow(runsOf(sheets, everyRow)) {
		for folder := range p.cutsOf(row.name()) {
			files[folder]++
		}
	}
	if err := apply(func(_ *sourceRow, e earlierName) string { return e.stored }); err != nil {
		return err
	}
	equal := map[string]int{}
	for row, e := range earlier {
		if !row.differs() {
			equal[e.folder]++
		}
	}
	// A few equal files, such as a licence, do not make two folders one.
	isKnown := func(folder string) bool { return 2*equal[folder] > min(files[folder], unclaimed) }
	owners := map[string]*sourceRow{}
	for row := range eachRow(runsOf(sheets, everyRow)) {
		if e, found := earlier[row]; found && isKnown(e.folder) && (owners[e.stored] == nil || !row.differs()) {
			owners[e.stored] = row
		}
	}
	noted := map[string]bool{}
	return apply(func(row *sourceRow, e earlierName) string {
		if owners[e.stored] != row {
			return e.given
		}
		if !noted[e.folder] {
			noted[e.folder] = true
			p.note("%s was put before, and its files keep the paths that they got then, such as %q", e.folder, e.stored)
		}
		return e.stored
	})
}

// cutsOf yields each leading folder of a path under the prefix, with the path that is left without it.
func (p *Plan) cutsOf(name string) iter.Seq2[string, string] {
	name = strings.TrimPrefix(name, p.options.Prefix)
	return func(yield func(folder, rest string) bool) {
		for i, c := range name {
			if c == '/' && !yield(name[:i+1], p.options.Prefix+name[i+1:]) {
				return
			}
		}
	}
}

// earlierNames matches the new files to the stored paths that no source has, and counts those.
func (p *Plan) earlierNames(ctx context.Context, sheets []*sheet) (map[*sourceRow]earlierName, int, error) {
	unclaimed, stored := int(p.described.Rows), map[string]bool{}
	for row := range eachRow(runsOf(sheets, everyRow)) {
		if row.state != absent {
			unclaimed--
			continue
		}
		for _, rest := range p.cutsOf(row.name()) {
			stored[rest] = false
		}
	}
	if unclaimed <= 0 || len(stored) == 0 {
		return nil, 0, nil
	}
	for row := range eachRow(runsOf(sheets, everyRow)) {
		delete(stored, row.name())
	}
	for batch, err := range p.pinned.Scan(ctx, client.ScanOptions{Columns: []string{sheets[0].name}}) {
		if err != nil {
			return nil, 0, err
		}
		for i := range int(batch.NumRows()) {
			name := textAt(batch.Column(0), i)
			if _, wanted := stored[name]; wanted {
				stored[strings.Clone(name)] = true
			}
		}
	}
	earlier := map[*sourceRow]earlierName{}
	for row := range eachRow(runsOf(sheets, func(row *sourceRow) bool { return row.state == absent })) {
		for folder, rest := range p.cutsOf(row.name()) {
			if stored[rest] {
				earlier[row] = earlierName{given: row.name(), folder: folder, stored: rest}
				break
			}
		}
	}
	return earlier, unclaimed, nil
}
