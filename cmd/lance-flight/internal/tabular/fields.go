package tabular

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// NamesOf returns those of some fields.
func NamesOf(fields []arrow.Field) []string {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = field.Name
	}
	return names
}

// Holds reports whether a field, or one inside it, passes a test.
func Holds(field arrow.Field, test func(arrow.Field) bool) bool {
	inside := func(child arrow.Field) bool { return Holds(child, test) }
	return test(field) || slices.ContainsFunc(Children(field.Type), inside)
}

// IsBlob reports whether a field is a blob column.
func IsBlob(field arrow.Field) bool {
	name, _ := field.Metadata.GetValue("ARROW:extension:name")
	return name == "lance.blob.v2"
}

// HoldsBlob reports whether a field is a blob column, or has one inside it.
func HoldsBlob(field arrow.Field) bool { return Holds(field, IsBlob) }
