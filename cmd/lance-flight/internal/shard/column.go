package shard

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// The columns that name a sample.
const (
	KeyColumn  = "key"
	NameColumn = "shard"
)

// extensionKey is the field metadata that holds the extension of a column's members, without its first dot.
const extensionKey = "webdataset:extension"

// ColumnOf names the column of an extension. A dot there would mean a field of a struct.
func ColumnOf(extension string) string {
	if extension == KeyColumn || extension == NameColumn {
		return extension + "_"
	}
	return strings.ReplaceAll(extension, ".", "_")
}

// WithExtension records the extension of a column's members.
func WithExtension(field arrow.Field, extension string) arrow.Field {
	field.Metadata = arrow.NewMetadata(
		slices.Concat(field.Metadata.Keys(), []string{extensionKey}),
		slices.Concat(field.Metadata.Values(), []string{extension}))
	return field
}

// ExtensionOf returns the extension of a column's members. If none is recorded, the column's name suggests one.
func ExtensionOf(field arrow.Field) (extension string, recorded bool) {
	if extension, recorded = field.Metadata.GetValue(extensionKey); recorded {
		return extension, true
	}
	return strings.ReplaceAll(field.Name, "_", "."), false
}
