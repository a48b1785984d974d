package datafile

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/internal/lance"
)

// AsDictionary returns a top-level field of strings or bytes with a dictionary as its type, if that is how some rows
// are stored, with at most so many entries. Read then leaves them that way. Otherwise it returns the field.
func AsDictionary(parts []Part, field *lance.Field, rows Rows, maxEntries int) *lance.Field {
	at, found := locator(parts).find(field)
	if !found || !arrow.IsBaseBinary(field.StoredType().ID()) || field.IsJSON() {
		return field
	}
	column, err := locator(parts).pages(at)
	if err != nil || !column.HasDictionaries(rows, maxEntries) {
		return field
	}
	keyed := *field
	keyed.LogicalType = "dict:" + field.LogicalType + ":uint32:false"
	return &keyed
}
