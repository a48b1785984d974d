package tabular

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// ChildOf returns a field that the structs are known to have.
func ChildOf(structs arrow.Array, name string) arrow.Array {
	index, _ := structs.DataType().(*arrow.StructType).FieldIdx(name)
	return structs.(*array.Struct).Field(index)
}

// TextAt reads a column of text. A null is "".
func TextAt(values arrow.Array, row int) string {
	if dictionary, ok := values.(*array.Dictionary); ok && values.IsValid(row) {
		values, row = dictionary.Dictionary(), dictionary.GetValueIndex(row)
	}
	if values.IsNull(row) {
		return ""
	}
	return values.ValueStr(row)
}
