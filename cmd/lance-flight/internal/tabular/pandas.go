package tabular

import (
	"encoding/json"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// rangeIndex is an index that pandas describes in its metadata, and does not store.
type rangeIndex struct {
	Name        string
	Start, Step int64
}

// namedRangeIn returns the range index of a frame that has given it a name, or nil.
func namedRangeIn(metadata string, rows int64) *rangeIndex {
	var frame struct {
		Index []struct {
			rangeIndex
			Stop int64
		} `json:"index_columns"`
	}
	// An index that is a column has only its name here, and most files have no such metadata.
	if json.Unmarshal([]byte(metadata), &frame) != nil || len(frame.Index) != 1 {
		return nil
	}
	index := frame.Index[0]
	// The range is still the whole frame's in a file that has only some of its rows. pandas then ignores it too.
	beyond := index.Start + rows*index.Step - index.Stop
	if index.Name == "" || index.Step == 0 || beyond*index.Step < 0 || beyond/index.Step != 0 {
		return nil
	}
	return &index.rangeIndex
}

func (r *rangeIndex) values(firstRow, rows int) arrow.Array {
	builder := array.NewInt64Builder(heap)
	for row := range rows {
		builder.Append(r.Start + int64(firstRow+row)*r.Step)
	}
	return builder.NewArray()
}

// isRowNumbers reports whether a column is what a frame's default index becomes once rows are chosen from it.
func isRowNumbers(field arrow.Field) bool {
	return strings.HasPrefix(field.Name, "__index_level_") && arrow.IsInteger(field.Type.ID())
}
