package load

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/spool"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

// chooseKeys gives each sheet the key that the user or the dataset declares. Otherwise it keeps its own, if it has one.
func (p *Plan) chooseKeys() error {
	var unique []*sheet
	for _, s := range p.sheets {
		flag, key := p.declaredKey(s)
		if key != nil {
			s.key = key
			unique = append(unique, s)
		}
		if err := p.checkKeyColumns(s, flag); err != nil {
			return fmt.Errorf("%s: %w", s.source, err)
		}
	}
	return checkUnique(unique)
}

// declaredKey returns a key that must be unique, or nil, and the flag that names it.
func (p *Plan) declaredKey(s *sheet) (string, wire.Key) {
	o := &p.options.Put
	var primary []string
	if p.target != nil {
		primary = p.described.PrimaryKey
	}
	switch {
	case len(o.Key) > 0:
		return "--on", o.Key
	case len(o.PrimaryKey) > 0:
		return "--primary-key", o.PrimaryKey
	case p.options.Merging && (len(primary) == 0 || !p.Adds(usualKey)):
		return "--on", wire.Key{usualKey}
	case len(primary) > 0 && (p.options.Merging || !slices.ContainsFunc(primary, s.lacks)):
		return "--on", primary
	}
	return "--on", nil
}

// usualKey is the column that names a folder's files.
const usualKey = "path"

func (s *sheet) lacks(column string) bool {
	return s.column(column) == nil || s.column(column).values == nil
}

func (p *Plan) checkKeyColumns(s *sheet, flag string) error {
	var names []string
	for _, column := range s.columns {
		names = append(names, column.field.Name)
	}
	for _, column := range s.key {
		switch {
		case p.target != nil && p.Adds(column):
			return fmt.Errorf("--on names the key, and %q has no column %q%s",
				p.dataset.Name(), column, wire.Hint(column, tabular.NamesOf(p.target.Fields())))
		case s.column(column) == nil:
			return fmt.Errorf("%s: there is no column %q, only %q", flag, column, names)
		case s.lacks(column):
			return fmt.Errorf("%s: column %q holds files, and cannot be a key", flag, column)
		}
	}
	switch {
	case s.key == nil && p.options.Update:
		return fmt.Errorf("no column of paths tells its rows apart; name a key among %q with --on", names)
	case p.options.Put.Mode == wire.Merge && len(names) == len(s.key):
		return fmt.Errorf("there is nothing to merge beside the key %s", s.key)
	case p.options.Update && s.key.String() != p.sheets[0].key.String():
		return fmt.Errorf("its rows are known by %s, and those of %s by %s; load them one at a time",
			s.key, p.sheets[0].source, p.sheets[0].key)
	}
	return s.key.Check(flag)
}

// checkUnique refuses the keys that the server would, but can name the line.
func checkUnique(sheets []*sheet) error {
	var keys spool.Sorter
	defer keys.Close()
	for row, id := range numbered(sheets) {
		if column := row.nullKey(); column != "" {
			return fmt.Errorf("%s has no %s", row.place(), column)
		}
		sum := xxh3.HashString128(row.key())
		keys.Add(spool.Record{sum.Hi, sum.Lo, uint64(id)})
	}
	var last spool.Record
	var original, repeat rowID
	for record, err := range keys.Sorted() {
		if err != nil {
			return err
		}
		if id := rowID(record[2]); sameKey(record, last) && (repeat == 0 || id < repeat) {
			original, repeat = rowID(last[2]), id
		}
		last = record
	}
	if repeat == 0 {
		return nil
	}
	r := repeat.in(sheets)
	return fmt.Errorf("%s repeats the %s of %s",
		r.place(), r.key(), strings.TrimPrefix(original.in(sheets).place(), r.sheet.source+": "))
}

// nullKey returns a column of the key that is null in this row, or "".
func (r *sourceRow) nullKey() string {
	for _, column := range r.sheet.key {
		if r.sheet.column(column).values.IsNull(r.index) {
			return column
		}
	}
	return ""
}

// key spells the row's key, as in path "a.jpg".
func (r *sourceRow) key() string {
	columns := make([]arrow.Array, len(r.sheet.key))
	for i, name := range r.sheet.key {
		columns[i] = r.sheet.column(name).values
	}
	return spellKey(r.sheet.key, columns, r.index)
}

func spellKey(key wire.Key, columns []arrow.Array, row int) string {
	parts := make([]string, len(key))
	for i, name := range key {
		parts[i] = fmt.Sprintf("%s %q", name, tabular.TextAt(columns[i], row))
	}
	return strings.Join(parts, " and ")
}

// checkUpsertable refuses a row that an upsert, which knows rows by their key, would take for another.
func (r *sourceRow) checkUpsertable() error {
	switch {
	case r.kin == keyless:
		return fmt.Errorf("%s has no %s; name a key that every row has with --on", r.place(), r.nullKey())
	case r.group != nil && r.group.spansShards():
		return fmt.Errorf("%s: the dataset has one name for several shards with the %s; "+
			"--mode overwrite loads them under names of their own", r.place(), r.key())
	case r.kin == several:
		return fmt.Errorf("%s: several rows have the %s; name the columns that tell them apart, as in --on %s,COLUMN",
			r.place(), r.key(), strings.Join(r.sheet.key, ","))
	}
	return nil
}
