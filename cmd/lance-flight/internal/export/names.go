package export

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/download"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/wire"
)

// fileNames holds, for the blob columns that have one, the column of their files' names.
type fileNames map[*blobColumn]string

func (j *job) newFileNames() fileNames {
	chosen := slices.DeleteFunc(slices.Clone(j.described.Columns), func(c wire.ColumnInfo) bool {
		return !j.schema.HasField(c.Name)
	})
	names := fileNames{}
	for _, column := range j.blobs {
		own := column.path + "_path"
		lists, found := j.schema.FieldsByName(own)
		switch {
		case column.lists == 0:
			names[column] = download.NameColumn(chosen, own)
		case column.lists == 1 && found && tabular.IsList(lists[0].Type) &&
			tabular.IsText(tabular.Children(lists[0].Type)[0].Type):
			names[column] = own
		}
	}
	return names
}

// of returns the name that the dataset has for a blob, or "".
func (f fileNames) of(rows batch, b blob) string {
	if f[b.column] == "" {
		return ""
	}
	values := columnOf(rows, f[b.column])
	lists, isList := values.(array.ListLike)
	if !isList {
		return tabular.TextAt(values, b.row)
	}
	start, end := lists.ValueOffsets(b.row)
	if lists.IsNull(b.row) || start+int64(b.item) >= end {
		return ""
	}
	return tabular.TextAt(lists.ListValues(), int(start)+b.item)
}
