package load

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
)

// replaces reports whether the load sets a column that has values already.
func (p *Plan) replaces(column string) bool {
	return p.options.Put.Mode.Rule().Keyed && !p.Adds(column)
}

// checkNothingOmitted refuses a merge that would null a column or a struct's field that a source does not name.
func (p *Plan) checkNothingOmitted() error {
	for _, field := range p.Schema.Fields() {
		if !p.replaces(field.Name) {
			continue
		}
		for _, s := range p.sheets {
			if s.column(field.Name) == nil {
				return fmt.Errorf("%s: it lacks the column %q of another source, and a merge would set that to null; "+
					"merge them one at a time", s.source, field.Name)
			}
		}
		stored, _ := p.targetField(field.Name)
		if child := omittedField(stored.Type, field.Type); child != "" && !tabular.IsBlob(stored) {
			return fmt.Errorf("%s: column %q lacks the field %q, and a merge would set that to null; "+
				"give every field of the struct", p.sheets[0].source, field.Name, child)
		}
	}
	return nil
}

// omittedField returns the path of a field that the stored struct has and the sent one lacks, or "".
func omittedField(stored, sent arrow.DataType) string {
	whole, storedIsStruct := stored.(*arrow.StructType)
	part, sentIsStruct := sent.(*arrow.StructType)
	if !storedIsStruct || !sentIsStruct {
		return ""
	}
	for _, field := range whole.Fields() {
		given, found := part.FieldByName(field.Name)
		if !found {
			return field.Name
		}
		if child := omittedField(field.Type, given.Type); child != "" && !tabular.IsBlob(field) {
			return field.Name + "." + child
		}
	}
	return ""
}
