package sql

import "github.com/apache/arrow-go/v18/arrow"

var (
	boolType    = arrow.FixedWidthTypes.Boolean
	int32Type   = arrow.PrimitiveTypes.Int32
	int64Type   = arrow.PrimitiveTypes.Int64
	uint64Type  = arrow.PrimitiveTypes.Uint64
	float32Type = arrow.PrimitiveTypes.Float32
	float64Type = arrow.PrimitiveTypes.Float64
	stringType  = arrow.BinaryTypes.String
	binaryType  = arrow.BinaryTypes.Binary
	dateType    = arrow.FixedWidthTypes.Date32
	timeType    = arrow.FixedWidthTypes.Time64ns
)

// family groups the types that behave alike.
type family int

const (
	familyOther family = iota
	familyNull
	familyBool
	familyInteger
	familyFloat
	familyDecimal
	familyString
	familyBytes
	familyDate
	familyTimestamp
	familyTime
	familyDuration
	familyList
)

func familyOf(t arrow.DataType) family {
	switch id := t.ID(); {
	case arrow.IsInteger(id):
		return familyInteger
	case id == arrow.FLOAT16, id == arrow.FLOAT32, id == arrow.FLOAT64:
		return familyFloat
	case id == arrow.DECIMAL128, id == arrow.DECIMAL256:
		return familyDecimal
	}
	return otherFamilies[t.ID()]
}

var otherFamilies = map[arrow.Type]family{
	arrow.NULL: familyNull, arrow.BOOL: familyBool,
	arrow.STRING: familyString, arrow.LARGE_STRING: familyString, arrow.STRING_VIEW: familyString,
	arrow.BINARY: familyBytes, arrow.LARGE_BINARY: familyBytes, arrow.BINARY_VIEW: familyBytes,
	arrow.FIXED_SIZE_BINARY: familyBytes,
	arrow.DATE32:            familyDate, arrow.DATE64: familyDate, arrow.TIMESTAMP: familyTimestamp,
	arrow.TIME32: familyTime, arrow.TIME64: familyTime, arrow.DURATION: familyDuration,
	arrow.LIST: familyList, arrow.LARGE_LIST: familyList, arrow.FIXED_SIZE_LIST: familyList,
}

func (f family) isNumber() bool   { return f == familyInteger || f == familyFloat || f == familyDecimal }
func (f family) isText() bool     { return f == familyString || f == familyBytes }
func (f family) isInstant() bool  { return f == familyDate || f == familyTimestamp }
func (f family) isTemporal() bool { return f.isInstant() || f == familyTime || f == familyDuration }
func (f family) isOrdered() bool  { return f != familyOther && f != familyList }

// plainType strips dictionaries and extensions.
func plainType(t arrow.DataType) arrow.DataType {
	switch t := t.(type) {
	case *arrow.DictionaryType:
		return plainType(t.ValueType)
	case arrow.ExtensionType:
		return plainType(t.StorageType())
	}
	return t
}

// workingType is the type in which values of a stored type are computed.
func workingType(stored arrow.DataType) arrow.DataType {
	plain := plainType(stored)
	switch plain.ID() {
	case arrow.FLOAT16:
		return float32Type
	case arrow.STRING_VIEW:
		return stringType
	case arrow.BINARY_VIEW, arrow.FIXED_SIZE_BINARY:
		return binaryType
	case arrow.DATE64:
		return dateType
	case arrow.TIME32, arrow.TIME64:
		return timeType
	default:
		return plain
	}
}

func bitWidth(t arrow.DataType) int { return t.(arrow.FixedWidthDataType).BitWidth() }

func integerType(bits int, signed bool) arrow.DataType {
	types := arrow.PrimitiveTypes
	pair := map[int][2]arrow.DataType{
		8: {types.Uint8, types.Int8}, 16: {types.Uint16, types.Int16},
		32: {types.Uint32, types.Int32}, 64: {types.Uint64, types.Int64},
	}[bits]
	if signed {
		return pair[1]
	}
	return pair[0]
}

// commonType is the type in which Lance compares values of two working types, or nil if there is none.
func commonType(a, b arrow.DataType) arrow.DataType {
	if familyOf(a) > familyOf(b) {
		a, b = b, a
	}
	first, second := familyOf(a), familyOf(b)
	switch {
	case !first.isOrdered() || !second.isOrdered():
		return nil
	case first == familyNull, arrow.TypeEqual(a, b):
		return b
	case first.isNumber() && second.isNumber():
		return commonNumber(a, b)
	case first.isText() && second.isText():
		return commonText(a, b)
	case first.isNumber() && second == familyString:
		return a
	case first == familyString && second.isTemporal():
		return b
	case first == familyDate && second == familyTimestamp:
		return b
	case first == familyTimestamp && second == familyTimestamp:
		zone := zoneOf(a)
		if zone == "" {
			zone = zoneOf(b)
		}
		return &arrow.TimestampType{Unit: max(unitOf(a), unitOf(b)), TimeZone: zone}
	case first == familyDuration && second == familyDuration:
		return &arrow.DurationType{Unit: max(unitOf(a), unitOf(b))}
	}
	return nil
}

func commonNumber(a, b arrow.DataType) arrow.DataType {
	either := func(id arrow.Type) bool { return a.ID() == id || b.ID() == id }
	switch {
	case familyOf(a) == familyDecimal || familyOf(b) == familyDecimal:
		return commonDecimal(a, b)
	case either(arrow.FLOAT64):
		return float64Type
	case either(arrow.FLOAT32):
		return float32Type
	}
	if arrow.IsSignedInteger(b.ID()) {
		a, b = b, a
	}
	if signed := arrow.IsSignedInteger(a.ID()); signed == arrow.IsSignedInteger(b.ID()) {
		return integerType(max(bitWidth(a), bitWidth(b)), signed)
	}
	if b.ID() == arrow.UINT64 {
		return asDecimal(b)
	}
	return integerType(max(bitWidth(a), 2*bitWidth(b)), true)
}

func commonText(a, b arrow.DataType) arrow.DataType {
	large := arrow.IsLargeBinaryLike(a.ID()) || arrow.IsLargeBinaryLike(b.ID())
	switch strings := familyOf(a) == familyString && familyOf(b) == familyString; {
	case strings && large:
		return arrow.BinaryTypes.LargeString
	case strings:
		return stringType
	case large:
		return arrow.BinaryTypes.LargeBinary
	default:
		return binaryType
	}
}

// describe names a type in a message.
func describe(t arrow.DataType) string {
	if arrow.IsNested(t.ID()) {
		return t.Name()
	}
	return t.String()
}
