package tabular

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// Children returns the fields of a struct, or the one of a list's items. Any other type, even a map, has none.
func Children(kind arrow.DataType) []arrow.Field {
	if kind.ID() == arrow.STRUCT || IsList(kind) {
		return kind.(arrow.NestedType).Fields()
	}
	return nil
}

// WithChildren returns a struct or a list like kind, with other children.
func WithChildren(kind arrow.DataType, children []arrow.Field) arrow.DataType {
	switch kind := kind.(type) {
	case *arrow.StructType:
		return arrow.StructOf(children...)
	case *arrow.ListType:
		return arrow.ListOfField(children[0])
	case *arrow.LargeListType:
		return arrow.LargeListOfField(children[0])
	case *arrow.FixedSizeListType:
		return arrow.FixedSizeListOfField(kind.Len(), children[0])
	}
	return kind
}

// MapChildren returns a type like kind, with each child changed.
func MapChildren(kind arrow.DataType, change func(i int, child arrow.Field) arrow.Field) arrow.DataType {
	children := Children(kind)
	for i, child := range children {
		children[i] = change(i, child)
	}
	return WithChildren(kind, children)
}

// Counterpart returns the child of kind that stands for a child of another type: its items, or the field of that name.
func Counterpart(kind, other arrow.DataType, child arrow.Field) (arrow.Field, bool) {
	if kind != nil && IsList(kind) && IsList(other) {
		return Children(kind)[0], true
	}
	if fields, ok := kind.(*arrow.StructType); ok && other.ID() == arrow.STRUCT {
		return fields.FieldByName(child.Name)
	}
	return arrow.Field{}, false
}

// IsList reports whether a type is a list of any kind, and not a map.
func IsList(kind arrow.DataType) bool {
	return kind.ID() == arrow.LIST || kind.ID() == arrow.LARGE_LIST || kind.ID() == arrow.FIXED_SIZE_LIST
}

func isNumber(kind arrow.DataType) bool {
	return arrow.IsInteger(kind.ID()) || arrow.IsFloating(kind.ID()) || arrow.IsDecimal(kind.ID())
}

// IsText reports whether a type holds strings, perhaps through a dictionary.
func IsText(kind arrow.DataType) bool {
	binary, ok := plainType(kind).(arrow.BinaryDataType)
	return ok && binary.IsUtf8()
}

// IsBytes reports whether a type holds bytes of any length that are not text.
func IsBytes(kind arrow.DataType) bool {
	binary, ok := kind.(arrow.BinaryDataType)
	return ok && !binary.IsUtf8()
}

// plainType returns the type that values are built as, which the server converts to kind.
func plainType(kind arrow.DataType) arrow.DataType {
	if dictionary, ok := kind.(*arrow.DictionaryType); ok {
		return dictionary.ValueType
	}
	return kind
}

// unify returns a type for the values of two, or nil. A value that it would change is refused when it is read.
func unify(a, b arrow.DataType) arrow.DataType {
	switch {
	case b.ID() == arrow.NULL, arrow.TypeEqual(a, b):
		return a
	case a.ID() == arrow.NULL:
		return b
	case a.ID() == arrow.DICTIONARY, b.ID() == arrow.DICTIONARY:
		return unify(plainType(a), plainType(b))
	case a.ID() == arrow.STRUCT && b.ID() == arrow.STRUCT:
		return unifyStructs(Children(a), Children(b))
	case IsList(a) && IsList(b):
		return unifyLists(a, b)
	case IsText(a) && IsText(b):
		return arrow.BinaryTypes.String
	case IsBytes(a) && IsBytes(b):
		return arrow.BinaryTypes.LargeBinary
	case isNumber(a) && isNumber(b):
		return unifyNumbers(a, b)
	}
	first, firstIsTime := a.(*arrow.TimestampType)
	second, secondIsTime := b.(*arrow.TimestampType)
	if firstIsTime && secondIsTime && (first.TimeZone == "") == (second.TimeZone == "") {
		return &arrow.TimestampType{Unit: max(first.Unit, second.Unit), TimeZone: first.TimeZone}
	}
	return nil
}

func unifyStructs(fields, others []arrow.Field) arrow.DataType {
	for _, other := range others {
		i := slices.IndexFunc(fields, func(field arrow.Field) bool { return field.Name == other.Name })
		if i < 0 {
			fields = append(fields, other)
			continue
		}
		fields[i].Type = unify(fields[i].Type, other.Type)
		if fields[i].Type == nil {
			return nil
		}
	}
	for i := range fields {
		fields[i].Nullable = true
	}
	return arrow.StructOf(fields...)
}

func unifyLists(a, b arrow.DataType) arrow.DataType {
	item := Children(a)[0]
	item.Type = unify(item.Type, Children(b)[0].Type)
	item.Nullable = true
	if item.Type == nil {
		return nil
	}
	if kind := WithChildren(a, []arrow.Field{item}); arrow.TypeEqual(kind, WithChildren(b, []arrow.Field{item})) {
		return kind
	}
	return arrow.ListOfField(item)
}

func unifyNumbers(a, b arrow.DataType) arrow.DataType {
	first, firstIsDecimal := a.(arrow.DecimalType)
	second, secondIsDecimal := b.(arrow.DecimalType)
	switch {
	case a.ID() == arrow.DECIMAL128 && b.ID() == arrow.DECIMAL128:
		scale := max(first.GetScale(), second.GetScale())
		whole := max(first.GetPrecision()-first.GetScale(), second.GetPrecision()-second.GetScale())
		return &arrow.Decimal128Type{Precision: min(whole+scale, 38), Scale: scale}
	case firstIsDecimal, secondIsDecimal:
		return nil
	case arrow.IsFloating(a.ID()), arrow.IsFloating(b.ID()):
		return arrow.PrimitiveTypes.Float64
	case a.ID() == arrow.UINT64, b.ID() == arrow.UINT64:
		return arrow.PrimitiveTypes.Uint64
	}
	return arrow.PrimitiveTypes.Int64
}

// complete takes from another type what kind has the null type for.
func complete(kind, from arrow.DataType) arrow.DataType {
	if kind.ID() == arrow.NULL {
		return from
	}
	return MapChildren(kind, func(_ int, child arrow.Field) arrow.Field {
		if other, ok := Counterpart(from, kind, child); ok {
			child.Type = complete(child.Type, other.Type)
		}
		return child
	})
}

// withoutNulls has text in place of the null type, which no dataset takes.
func withoutNulls(kind arrow.DataType) arrow.DataType {
	if kind.ID() == arrow.NULL {
		return arrow.BinaryTypes.String
	}
	if IsMedia(kind) {
		kind = complete(kind, MediaType)
	}
	return MapChildren(kind, func(_ int, child arrow.Field) arrow.Field {
		child.Type = withoutNulls(child.Type)
		return child
	})
}
