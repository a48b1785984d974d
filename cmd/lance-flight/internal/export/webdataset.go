package export

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/download"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/shard"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/internal/web/jsonrows"
)

const (
	// memberOverhead is a header, and the most padding.
	memberOverhead = 1024
	// inspectedSamples is how many of a tar's first samples must have the same members for Hugging Face to open it
	// without a card.
	inspectedSamples = 5
)

// tars is a WebDataset. A sample has a member for each blob and for each column that came from one, and the other
// columns as JSON. Every sample gives a column the same extension, since readers take that for the column's name.
type tars struct {
	*tableShape
	// extensions holds those of the job's blob columns. In a list, the item's number goes before the last part.
	extensions []string
	// texts are the other columns that came from members, and cells those in the JSON, by their places.
	texts     []textMember
	cells     []int
	json      string
	taken     []string
	keyColumn bool
	// items holds, for each blob column, the most that a row has had.
	items []int
	// members spells the extensions of the sample that is being written, and first those of the export's first.
	members, first string
	// varied says that some samples differ in their members, and unled that some split has none with all.
	varied, unled bool
	// lead is the split's tar that starts with its first sample that has every member, once there is one.
	lead *tarShard
	// valued holds the cells that have had a value, and guessed those with one in the split's inspected samples.
	valued, guessed map[string]bool
}

type textMember struct {
	column    int
	extension string
}

func newTars(j *job) (layout, error) {
	shape, err := j.newTableShape(shownFields(j.schema, WebDataset, j.huge), noFeature)
	if err != nil {
		return nil, err
	}
	t := &tars{tableShape: shape, items: make([]int, len(j.blobs)), valued: map[string]bool{}}
	fromTars := slices.ContainsFunc(j.schema.Fields(), func(field arrow.Field) bool {
		_, recorded := shard.ExtensionOf(field)
		return recorded
	})
	for i, field := range j.schema.Fields() {
		isText := tabular.IsText(field.Type)
		switch extension, recorded := shard.ExtensionOf(field); {
		case tabular.HoldsBlob(field):
		case recorded && (isText || arrow.IsInteger(field.Type.ID())):
			t.texts = append(t.texts, textMember{i, t.claim(extension)})
		case fromTars && isText && field.Name == shard.KeyColumn:
			t.keyColumn = true
		case !fromTars || field.Name != shard.NameColumn:
			t.cells = append(t.cells, i)
		}
	}
	for _, column := range j.blobs {
		extension, recorded := shard.ExtensionOf(column.field)
		switch {
		case recorded && column.lists == 0:
		case len(j.blobs) == 1 && column.lists == 0:
			extension = column.extension
		default:
			extension = strings.ReplaceAll(column.path, ".", "_") + "." + column.extension
		}
		t.extensions = append(t.extensions, t.claim(extension))
	}
	t.json = t.claim("json")
	return t, nil
}

var notInExtensions = regexp.MustCompile(`[^\pL\pN._-]|\.\.+`)

// claim returns an extension that no other member has. Readers put them in lower case.
func (t *tars) claim(wanted string) string {
	wanted = strings.ToValidUTF8(wanted[max(len(wanted)-64, 0):], "")
	wanted = cmp.Or(strings.Trim(notInExtensions.ReplaceAllString(strings.ToLower(wanted), "_"), "._"), "bin")
	extension := wanted
	for n := 2; slices.Contains(t.taken, extension); n++ {
		extension = fmt.Sprint(n, ".", wanted)
	}
	t.taken = append(t.taken, extension)
	return extension
}

func (t *tars) extensionOf(column, item int) string {
	extension := t.extensions[column]
	if t.blobs[column].lists == 0 {
		return extension
	}
	last := path.Ext(extension)
	return fmt.Sprint(strings.TrimSuffix(extension, last), ".", item, last)
}

// cellsOf returns the columns of the JSON. A sample has no schema, so a class is followed by its name.
func (t *tars) cellsOf(rows arrow.RecordBatch) arrow.RecordBatch {
	var fields []arrow.Field
	var columns []arrow.Array
	for _, i := range t.cells {
		field, values := t.schema.Field(i), rows.Column(i)
		field.Type = values.DataType()
		fields = append(fields, field)
		columns = append(columns, values)
		classes := classNames(featureOf(field))
		if labels, ok := values.(*array.Int64); ok && classes != nil {
			names := array.NewStringBuilder(heap)
			for row, label := range labels.Values() {
				if labels.IsValid(row) && label >= 0 && label < int64(len(classes)) {
					names.Append(classes[label])
				} else {
					names.AppendNull()
				}
			}
			fields = append(fields, arrow.Field{Name: unused(field.Name+"_name", t.Columns), Type: names.Type()})
			columns = append(columns, names.NewArray())
		}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, rows.NumRows())
}

// card gives the members' types, which Hugging Face would otherwise guess from the first samples.
func (t *tars) card() object {
	var features []object
	known := true
	add := func(extension, otherwise string) {
		dtype, decoded := decodedMembers[extension[strings.LastIndex(extension, ".")+1:]]
		known = known && (!decoded || dtype != "")
		features = append(features, object{"name": extension, "dtype": cmp.Or(dtype, otherwise)})
	}
	for i, column := range t.blobs {
		for item := range t.items[i] {
			add(t.extensionOf(i, item), cmp.Or(strings.TrimSuffix(column.kind, "pdf"), "binary"))
		}
	}
	for _, text := range t.texts {
		add(text.extension, "binary")
	}
	if len(t.cells) > 0 {
		var cells []object
		for _, field := range t.cellsOf(array.NewRecordBuilder(heap, t.schema).NewRecordBatch()).Schema().Fields() {
			if slices.Contains(t.huge, field.Name) {
				field.Type = arrow.BinaryTypes.String
			}
			cells = append(cells, jsonFeature(field, featureOf(field)))
		}
		features = append(features, object{"name": t.json, "struct": cells})
	}
	if !known {
		return nil
	}
	add("__key__", "string")
	add("__url__", "string")
	return object{"dataset_info": object{"features": features}}
}

// decodedMembers holds the types that Hugging Face decodes some extensions to, or "" where only the content tells.
var decodedMembers = map[string]string{
	"txt": "string", "text": "string", "transcript": "string", "json": "json", "jsn": "json",
	"cls": "int64", "cls2": "int64", "index": "int64", "inx": "int64", "id": "int64",
	"npy": "", "npz": "", "pth": "", "ten": "", "tb": "", "mp": "", "msg": "", "cbor": "", "gz": "",
}

func (t *tars) writeSplit(ctx context.Context, s *split) ([]string, error) {
	t.lead = nil
	t.guessed = map[string]bool{}
	names, err := sharding{job: t.job, extension: "tar", overhead: memberOverhead, open: t.open}.run(ctx, s)
	t.unled = t.unled || t.lead == nil
	const remedy = `so open the folder with load_dataset(FOLDER), not as "webdataset"`
	if t.varied && t.unled && s == t.splits[len(t.splits)-1] {
		t.Note("the samples differ in their members, " + remedy)
	}
	for _, name := range t.Columns {
		if t.valued[name] && !t.guessed[name] {
			t.Note("%q is empty in the first samples of %s, "+remedy, name, s.name)
		}
	}
	return names, err
}

// tarShard is a tar, with the table that is beside it.
type tarShard struct {
	*tars
	file    *file
	hash    *xxh3.Hasher
	writer  *tar.Writer
	table   *table
	keys    map[string]bool
	samples int
}

func (t *tars) open() (shardWriter, error) {
	s := &tarShard{tars: t, hash: xxh3.New(), keys: map[string]bool{}}
	var err error
	if s.file, err = t.stage.create(""); err != nil {
		return nil, err
	}
	s.writer = tar.NewWriter(io.MultiWriter(s.file, s.hash))
	s.table, err = t.create("")
	return s, err
}

func (s *tarShard) size() int64 { return s.file.size + 2*memberOverhead }

// tableBeside returns the path of a tar's table, which is hidden from the readers of the tars.
func tableBeside(folder, tar string) string { return folder + "." + tar + ".rows" }

func (s *tarShard) close() (func(string), error) {
	archive, rows := s.file, s.table.file
	name := func(name string) {
		archive.name = name
		rows.name = tableBeside(path.Split(name))
	}
	if err := errors.Join(s.writer.Close(), s.file.finish()); err != nil {
		return nil, err
	}
	return name, s.table.close(spell(s.hash))
}

func spell(hash *xxh3.Hasher) string { return fmt.Sprintf("%x", hash.Sum128().Bytes()) }

func (s *tarShard) write(ctx context.Context, rows batch) error {
	type place struct{ leaf, index int }
	ranges := map[place][2]int64{}
	var document bytes.Buffer
	out, writeCells := bufio.NewWriter(&document), jsonrows.ForPython(s.cellsOf(rows))
	for row, blobs := range s.blobsOf(rows) {
		if s.lead == nil && s.hasAll(rows, row, blobs) {
			s.lead = s
			clear(s.guessed)
		}
		s.recordValues(rows, row)
		key := s.keyOf(rows, row)
		s.members = ""
		var err error
		for _, b := range blobs {
			err = cmp.Or(err, s.addMember(key, s.extensionOf(b.leaf, b.item), b))
			ranges[place{b.leaf, b.index}] = [2]int64{s.file.size - b.Size(), b.Size()}
			s.items[b.leaf] = max(s.items[b.leaf], b.item+1)
			s.count(0, b.Size())
		}
		for _, text := range s.texts {
			if values := rows.Column(text.column); values.IsValid(row) {
				err = cmp.Or(err, s.addMember(key, text.extension, strings.NewReader(values.ValueStr(row))))
			}
		}
		if len(s.cells) > 0 || s.members == "" { // Without a member there would be no sample.
			document.Reset()
			writeCells(out, row)
			err = cmp.Or(err, out.Flush(), s.addMember(key, s.json, bytes.NewReader(document.Bytes())))
		}
		if err != nil {
			return err
		}
		s.first = cmp.Or(s.first, s.members)
		s.varied = s.varied || s.members != s.first
		s.samples++
		s.count(1, 0)
	}
	return s.table.add(ctx, rows, func(column int, l leaf) arrow.Array {
		places := array.NewStructBuilder(heap, rangeType)
		for i := range l.rows {
			places.Append(l.has(i))
			for child := 0; l.has(i) && child < places.NumField(); child++ {
				places.FieldBuilder(child).(*array.Int64Builder).Append(ranges[place{column, i}][child])
			}
		}
		return places.NewArray()
	})
}

// hasAll reports whether a row's sample has every member that any can. With lists of blobs, that is not known.
func (t *tars) hasAll(rows batch, row int, blobs []blob) bool {
	isNull := func(text textMember) bool { return rows.Column(text.column).IsNull(row) }
	inList := func(b blob) bool { return b.column.lists > 0 }
	return len(blobs) == len(t.blobs) && !slices.ContainsFunc(blobs, inList) && !slices.ContainsFunc(t.texts, isNull)
}

// recordValues finds the cells whose type a row's JSON shows.
func (s *tarShard) recordValues(rows batch, row int) {
	for _, i := range s.cells {
		shows := rows.Column(i).IsValid(row)
		if lists, ok := rows.Column(i).(array.ListLike); ok && shows {
			start, end := lists.ValueOffsets(row)
			shows = end > start
		}
		if !shows {
			continue
		}
		s.valued[s.Columns[i]] = true
		if s.samples < inspectedSamples && (s.lead == nil || s.leads()) {
			s.guessed[s.Columns[i]] = true
		}
	}
}

func (s *tarShard) leads() bool { return s.lead == s }

// takes cuts the tars so that Hugging Face has only samples with every member to guess from.
func (s *tarShard) takes(rows batch, from int) int {
	if s.lead != nil && (!s.leads() || s.samples >= inspectedSamples) {
		return int(rows.NumRows()) - from
	}
	blobs := s.blobsOf(rows)
	wanted := s.leads() || (s.samples == 0 && s.hasAll(rows, from, blobs[from]))
	to := from
	for to < len(blobs) && s.hasAll(rows, to, blobs[to]) == wanted {
		to++
	}
	return to - from
}

// hiddenKeys matches what would have readers pass over a member.
var hiddenKeys = regexp.MustCompile(`(^|/)__+`)

// keyOf returns a key that is new to the tar: the row's own if it came from a tar, or else its number.
func (s *tarShard) keyOf(rows batch, row int) string {
	key := fmt.Sprintf("%09d", s.result.Rows)
	if s.keyColumn {
		own := tabular.TextAt(columnOf(rows, shard.KeyColumn), row)
		if safe := download.SafeName(own); own != "" && len(safe) <= 160 {
			key = hiddenKeys.ReplaceAllString(strings.ReplaceAll(safe, ".", "_"), "${1}_")
		}
	}
	for s.keys[key] {
		key = fmt.Sprint(key, "~", s.result.Rows)
	}
	if s.keyColumn { // Numbers do not repeat.
		s.keys[key] = true
	}
	return key
}

func (s *tarShard) addMember(key, extension string, content payload) error {
	s.members += " " + extension
	err := s.writer.WriteHeader(&tar.Header{Name: key + "." + extension, Size: content.Size(), Mode: 0o644})
	if err == nil {
		_, err = content.WriteTo(s.writer)
	}
	return err
}
