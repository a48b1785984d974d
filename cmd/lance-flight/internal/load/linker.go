package load

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sort"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/spool"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

// linker makes blobs of the paths and the embedded files in one column of a batch, at any depth.
type linker struct {
	*manifest
	files  *locator
	sheet  *sheet
	column string
	items  []content
}

// linked is a field with blobs where it had files.
type linked struct {
	field arrow.Field
	// values has, for each blob, its index among the linker's items.
	values arrow.Array
	// names has the same lists, and the files' names for the blobs. It is nil unless there are only lists above those.
	names arrow.Array
}

func sameRow(i int) int { return i }

// rowOfItem returns a function that gives the row of an item, from one that gives the row of its list.
func rowOfItem(lists *array.List, rowOf func(int) int) func(int) int {
	return func(i int) int {
		return rowOf(sort.Search(lists.Len(), func(list int) bool { return int(lists.Offsets()[list+1]) > i }))
	}
}

func (l *linker) addColumn(ctx context.Context, field arrow.Field, values arrow.Array) error {
	stored, _ := l.plan.targetField(field.Name)
	keepsNames, listed := l.listed[field.Name]
	result, err := l.link(ctx, linked{field: field, values: values}, stored, listed, sameRow)
	if err != nil {
		return err
	}
	column := sheetColumn{field: result.field, values: result.values, items: l.items}
	if tabular.IsBlob(result.field) && result.names != nil {
		column = sheetColumn{field: result.field, contents: l.items}
	}
	l.sheet.columns = append(l.sheet.columns, column)
	if result.names == nil {
		return nil
	}
	name := namesColumn(field, l.Schema.Fields(), true)
	if tabular.Holds(field, isMedia) || keepsNames || (holdsListsOfText(field.Type) && !l.plan.Adds(name)) {
		names := arrow.Field{Name: name, Type: result.names.DataType()}
		l.sheet.columns = append(l.sheet.columns, sheetColumn{field: names, values: result.names})
	}
	return nil
}

// namesColumn returns the name of the field that keeps the names of another's files.
func namesColumn(field arrow.Field, siblings []arrow.Field, topLevel bool) string {
	name := field.Name + "_path"
	others := func(other arrow.Field) bool {
		return other.Name == usualKey || (isMedia(other) && other.Name != field.Name)
	}
	if topLevel && isMedia(field) && !slices.ContainsFunc(siblings, others) {
		return usualKey
	}
	for slices.Contains(tabular.NamesOf(siblings), name) {
		name += "_"
	}
	return name
}

// link follows the dataset's field, if it has one. rowOf gives the row that holds a value.
func (l *linker) link(ctx context.Context, from linked, stored arrow.Field, listed bool, rowOf func(int) int,
) (linked, error) {
	kind, isNew := from.field.Type, stored.Type == nil
	embeds := tabular.Holds(from.field, isMedia) && (listed || (isNew && !l.plan.options.NoBlobs))
	switch wanted := listed || embeds || (!isNew && tabular.HoldsBlob(stored)); {
	case !wanted, tabular.IsBlob(from.field):
		return from, nil
	case tabular.IsText(kind):
		return l.blobs(from.field, from.values, nil, rowOf)
	case tabular.IsMedia(kind):
		return l.blobs(from.field, tabular.ChildOf(from.values, "path"), tabular.ChildOf(from.values, "bytes"), rowOf)
	case kind.ID() == arrow.STRUCT && !tabular.IsBlob(stored):
		return l.linkStruct(ctx, from, stored, rowOf)
	case tabular.IsList(kind):
		return l.linkList(ctx, from, stored, listed, rowOf)
	}
	return from, nil
}

func (l *linker) linkStruct(ctx context.Context, from linked, stored arrow.Field, rowOf func(int) int) (linked, error) {
	var fields []arrow.Field
	var arrays []arrow.Array
	children := tabular.Children(from.field.Type)
	for _, child := range children {
		counterpart, _ := tabular.Counterpart(stored.Type, from.field.Type, child)
		values := tabular.ChildOf(from.values, child.Name)
		result, err := l.link(ctx, linked{field: child, values: values}, counterpart, false, rowOf)
		if err != nil {
			return from, err
		}
		fields = append(fields, result.field)
		arrays = append(arrays, result.values)
		if result.names != nil && tabular.Holds(child, isMedia) {
			name := namesColumn(child, children, false)
			fields = append(fields, arrow.Field{Name: name, Type: result.names.DataType(), Nullable: true})
			arrays = append(arrays, result.names)
		}
	}
	from.field.Type = arrow.StructOf(fields...)
	from.values = around(from.values, from.field.Type, arrays...)
	return from, nil
}

func (l *linker) linkList(ctx context.Context, from linked, stored arrow.Field, listed bool, rowOf func(int) int,
) (linked, error) {
	item := tabular.Children(from.field.Type)[0]
	values, err := tabular.Conform(ctx, from.values, arrow.ListOfField(item)) // No list of a fixed size holds blobs.
	if err != nil {
		return from, err
	}
	lists := values.(*array.List)
	counterpart, _ := tabular.Counterpart(stored.Type, from.field.Type, item)
	items := linked{field: item, values: lists.ListValues()}
	result, err := l.link(ctx, items, counterpart, listed, rowOfItem(lists, rowOf))
	if err != nil {
		return from, err
	}
	from.field.Type = arrow.ListOfField(result.field)
	from.values = around(lists, from.field.Type, result.values)
	if result.names != nil {
		from.names = around(lists, arrow.ListOf(result.names.DataType()), result.names)
	}
	return from, nil
}

// around returns the struct or the list of values with other children, named as those of kind are.
func around(values arrow.Array, kind arrow.DataType, children ...arrow.Array) arrow.Array {
	kind = tabular.MapChildren(kind, func(i int, child arrow.Field) arrow.Field {
		return arrow.Field{Name: child.Name, Type: children[i].DataType(), Nullable: child.Nullable}
	})
	return tabular.WithArrays(values, kind, children...)
}

func (l *linker) blobs(field arrow.Field, paths, bytes arrow.Array, rowOf func(int) int) (linked, error) {
	contents, err := l.contentsOf(paths, bytes, rowOf)
	if err != nil {
		return linked{}, err
	}
	indices, names := array.NewInt32Builder(heap), array.NewStringBuilder(heap)
	for i := range contents {
		indices.Append(int32(len(l.items) + i))
		names.AppendValues([]string{tabular.TextAt(paths, i)}, []bool{paths.IsValid(i)})
	}
	l.items = append(l.items, contents...)
	blob, metadata := client.BlobField(field.Name), field.Metadata.ToMap()
	maps.Copy(metadata, blob.Metadata.ToMap())
	blob.Metadata = arrow.MetadataFrom(metadata)
	return linked{field: blob, values: indices.NewArray(), names: names.NewArray()}, nil
}

// contentsOf finds each file. One that has bytes is those, whatever its path says.
func (l *linker) contentsOf(paths, bytes arrow.Array, rowOf func(int) int) ([]content, error) {
	p := l.plan
	serverReads := p.options.Reference || p.options.Put.ExternalBlobMode != ""
	contents := make([]content, paths.Len())
	for i := range contents {
		var err error
		text := tabular.TextAt(paths, i)
		switch uri := strings.TrimSpace(text); {
		case bytes != nil && bytes.IsValid(i):
			contents[i], err = l.embedded.add(&p.scratch, bytes.(interface{ Value(int) []byte }).Value(i))
		case uri == "" && (bytes != nil || l.files.sawBlank):
		case uri == "":
			p.note("%s: %s has no %s, so its blob is null", l.sheet.source, l.sheet.place(rowOf(i)), l.column)
			l.files.sawBlank = true
		case isURI(uri) && (serverReads || !isFileURI(uri)):
			contents[i] = p.uriContent(l.files, uri)
		default:
			contents[i], err = p.listedContent(l.files, text)
		}
		if err != nil {
			return nil, fmt.Errorf("%s, column %q: %w", l.sheet.place(rowOf(i)), l.column, err)
		}
		contents[i].shared = !contents[i].member && (contents[i].ingested || contents[i].uploaded() > 0)
	}
	return contents, nil
}

func (p *Plan) listedContent(files *locator, text string) (content, error) {
	if files.within != nil {
		return files.within[text], nil
	}
	path, info, err := files.find(text)
	if err != nil && strings.HasPrefix(text, `["`) {
		return content{}, fmt.Errorf("%s is not a file; if it lists files, pass --types COLUMN=text[]", text)
	}
	if err != nil {
		return content{}, err
	}
	return p.fileContent(path, info), nil
}

// uriContent knows the file of a URI too if that is here, so that it can be compared.
func (p *Plan) uriContent(files *locator, uri string) content {
	if isFileURI(uri) {
		if path, info, err := files.find(uri); err == nil {
			return content{uri: uri, file: path, size: info.Size()}
		}
	}
	return content{uri: uri, ingested: p.options.Put.ExternalBlobMode == wire.Ingest}
}

// payloadFile takes the files that a table embeds, which are then read like the members of a tar.
type payloadFile struct {
	file *os.File
	size int64
}

func (f *payloadFile) add(scratch *scratch, payload []byte) (content, error) {
	if f.file == nil {
		file, err := scratch.create("")
		if err != nil {
			return content{}, err
		}
		f.file = file
	}
	c := content{file: f.file.Name(), offset: f.size, size: int64(len(payload)), member: true}
	f.size += c.size
	_, err := f.file.Write(payload)
	return c, spool.Advise(err)
}

func (f *payloadFile) close() {
	if f.file != nil {
		_ = f.file.Close()
	}
}
