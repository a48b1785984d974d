package load

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"
	"golang.org/x/text/unicode/norm"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/spool"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/internal/set"
)

// plainName is the same for the spellings that a path picks up on its way between systems.
func plainName(name string) string {
	return norm.NFC.String(strings.TrimPrefix(strings.ReplaceAll(strings.TrimSpace(name), `\`, "/"), "./"))
}

// endings returns the ways to name a file from each folder above it, the longest first.
func endings(path string) []string {
	var names []string
	for rest, more := filepath.ToSlash(path), true; more; _, rest, more = strings.Cut(rest, "/") {
		names = append(names, strings.ToValidUTF8(rest, "?"))
	}
	return names
}

// namesAt returns the names that the dataset may have for a row's file, without the prefix.
func (s *sheet) namesAt(row int) []string {
	if s.aliases != nil {
		return s.aliases
	}
	return []string{tabular.TextAt(s.column(s.name).values, row)}
}

// settleNames puts the prefix before each file's name, and spells it as the dataset does if that knows the file.
func (p *Plan) settleNames(ctx context.Context) error {
	byColumn := map[string][]*sheet{}
	for _, s := range p.sheets {
		if s.name == "" && p.options.Prefix != "" {
			return InputError{fmt.Errorf("%s: --prefix needs a column of paths that the dataset keeps", s.source)}
		}
		if s.name != "" && (p.options.Prefix != "" || p.compares()) {
			byColumn[s.name] = append(byColumn[s.name], s)
		}
	}
	for column, sheets := range byColumn {
		if err := p.settleNamesOf(ctx, column, sheets); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) settleNamesOf(ctx context.Context, column string, sheets []*sheet) error {
	n := naming{prefix: p.options.Prefix, ours: map[string]bool{}, stored: map[string][]string{}}
	if field, known := p.targetField(column); known && p.compares() && tabular.IsText(field.Type) {
		if err := n.learn(ctx, p.pinned, column, sheets); err != nil {
			return err
		}
	}
	if n.prefix == "" && len(n.stored) == 0 {
		return nil
	}
	for r := range eachRun(runsOf(sheets, everyRow)) {
		s := r.sheet
		n.rename(s)
		if err := s.save(); err != nil {
			return err
		}
		if s.aliases != nil { // A hidden copy of a shard does not stand for the shard.
			delete(p.passedOver, plainName(strings.TrimPrefix(tabular.TextAt(s.column(column).values, 0), n.prefix)))
		}
	}
	return nil
}

// naming finds the dataset's names for the files of some sheets.
type naming struct {
	prefix string
	// ours holds the names that the sources give. stored holds the dataset's spellings of each plain name.
	ours   map[string]bool
	stored map[string][]string
}

// expect takes the names of an open sheet. Of one on the shelf, it takes only those whose plain name is in doubt.
func (n *naming) expect(s *sheet, doubtful map[xxh3.Uint128]bool) {
	for row := range s.fileCount() {
		given := tabular.TextAt(s.column(s.name).values, row)
		if s.slot != nil && !doubtful[xxh3.HashString128(plainName(given))] {
			continue
		}
		n.ours[strings.Clone(n.prefix+given)] = true
		for _, name := range s.namesAt(row) {
			n.stored[strings.Clone(plainName(name))] = nil
		}
	}
}

// fileCount is how many of the first rows hold all the names.
func (s *sheet) fileCount() int {
	if s.aliases != nil {
		return 1
	}
	return len(s.rows)
}

func (n *naming) learn(ctx context.Context, dataset *client.Dataset, column string, sheets []*sheet) error {
	doubtful, err := n.respelt(ctx, dataset, column, sheets)
	if err != nil {
		return err
	}
	for r := range eachRun(runsOf(sheets, everyRow)) {
		n.expect(r.sheet, doubtful)
	}
	if len(n.stored) == 0 {
		return nil
	}
	return n.eachStored(ctx, dataset, column, func(stored, plain string) {
		if spellings, wanted := n.stored[plain]; wanted && !slices.Contains(spellings, stored) {
			n.stored[strings.Clone(plain)] = append(spellings, strings.Clone(stored))
		}
	})
}

// respelt returns the hashes of the plain names that are spelt in several ways, if any sheet is on the shelf.
func (n *naming) respelt(ctx context.Context, dataset *client.Dataset, column string, sheets []*sheet,
) (map[xxh3.Uint128]bool, error) {
	if !slices.ContainsFunc(sheets, func(s *sheet) bool { return s.slot != nil }) {
		return nil, nil
	}
	var spellings spool.Sorter
	defer spellings.Close()
	add := func(name, plain string) {
		sum := xxh3.HashString128(plain)
		spellings.Add(spool.Record{sum.Hi, sum.Lo, xxh3.HashString(name)})
	}
	for row := range eachRow(runsOf(sheets, everyRow)) {
		add(n.prefix+row.name(), plainName(row.name()))
	}
	if err := n.eachStored(ctx, dataset, column, add); err != nil {
		return nil, err
	}
	several := map[xxh3.Uint128]bool{}
	var last spool.Record
	for record, err := range spellings.Sorted() {
		if err != nil {
			return nil, err
		}
		if sameKey(record, last) && record != last {
			several[xxh3.Uint128{Hi: record[0], Lo: record[1]}] = true
		}
		last = record
	}
	return several, nil
}

// eachStored visits the dataset's names under the prefix.
func (n *naming) eachStored(ctx context.Context, dataset *client.Dataset, column string,
	visit func(stored, plain string),
) error {
	for batch, err := range dataset.Scan(ctx, client.ScanOptions{Columns: []string{column}}) {
		if err != nil {
			return err
		}
		for row := range int(batch.NumRows()) {
			stored := tabular.TextAt(batch.Column(0), row)
			if rest, within := strings.CutPrefix(stored, n.prefix); within {
				visit(stored, plainName(rest))
			}
		}
	}
	return nil
}

func (n *naming) rename(s *sheet) {
	column, names := s.column(s.name), array.NewStringBuilder(heap)
	var name string
	for row := range s.rows {
		if row < s.fileCount() {
			name = n.nameOf(tabular.TextAt(column.values, row), s.namesAt(row))
		}
		names.AppendValues([]string{name}, []bool{column.values.IsValid(row)})
	}
	column.field.Type = names.Type()
	column.values = names.NewArray()
}

// nameOf takes no spelling that belongs to another of the sources' files.
func (n *naming) nameOf(given string, aliases []string) string {
	for _, alias := range aliases {
		spellings := n.stored[plainName(alias)]
		if slices.Contains(spellings, n.prefix+alias) {
			return n.prefix + alias
		}
		if i := slices.IndexFunc(spellings, func(name string) bool { return !n.ours[name] }); i >= 0 {
			return spellings[i]
		}
	}
	return n.prefix + given
}

// shardNames names each tar by its file's name or, if another has that too, by its path from the folder of them all.
func shardNames(paths []string) []string {
	var root string
	counts := map[string]int{}
	for _, path := range set.Distinct(paths) {
		root = commonFolder(root, filepath.Dir(path))
		counts[filepath.Base(path)]++
	}
	names := make([]string, len(paths))
	for i, path := range paths {
		name := filepath.Base(path)
		if counts[name] > 1 {
			name, _ = filepath.Rel(root, path)
		}
		names[i] = endings(name)[0]
	}
	return names
}
