package lance

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

const bfloat16Extension = "lance.bfloat16"

var plainTypes = map[string]arrow.DataType{
	"null": arrow.Null, "bool": arrow.FixedWidthTypes.Boolean,
	"int8": arrow.PrimitiveTypes.Int8, "int16": arrow.PrimitiveTypes.Int16,
	"int32": arrow.PrimitiveTypes.Int32, "int64": arrow.PrimitiveTypes.Int64,
	"uint8": arrow.PrimitiveTypes.Uint8, "uint16": arrow.PrimitiveTypes.Uint16,
	"uint32": arrow.PrimitiveTypes.Uint32, "uint64": arrow.PrimitiveTypes.Uint64,
	"halffloat": arrow.FixedWidthTypes.Float16, "float": arrow.PrimitiveTypes.Float32, "double": arrow.PrimitiveTypes.Float64,
	"string": arrow.BinaryTypes.String, "large_string": arrow.BinaryTypes.LargeString,
	"binary": arrow.BinaryTypes.Binary, "large_binary": arrow.BinaryTypes.LargeBinary,
	"date32:day": arrow.FixedWidthTypes.Date32, "date64:ms": arrow.FixedWidthTypes.Date64,
	"time32:s": arrow.FixedWidthTypes.Time32s, "time32:ms": arrow.FixedWidthTypes.Time32ms,
	"time64:us": arrow.FixedWidthTypes.Time64us, "time64:ns": arrow.FixedWidthTypes.Time64ns,
	"duration:s": arrow.FixedWidthTypes.Duration_s, "duration:ms": arrow.FixedWidthTypes.Duration_ms,
	"duration:us": arrow.FixedWidthTypes.Duration_us, "duration:ns": arrow.FixedWidthTypes.Duration_ns,
}

var timeUnits = map[string]arrow.TimeUnit{
	"s": arrow.Second, "ms": arrow.Millisecond, "us": arrow.Microsecond, "ns": arrow.Nanosecond,
}

// parseLeafType returns the Arrow type that a logical type without child fields spells, or nil.
func parseLeafType(text string) arrow.DataType {
	if plain, ok := plainTypes[text]; ok {
		return plain
	}
	if len(text) > 1024 {
		return nil
	}
	switch family, rest, _ := strings.Cut(text, ":"); family {
	case "json":
		return arrow.BinaryTypes.String
	case "fixed_size_binary":
		if width, ok := parseCount(rest); ok {
			return &arrow.FixedSizeBinaryType{ByteWidth: int(width)}
		}
	case "timestamp":
		unitName, zone, _ := strings.Cut(rest, ":")
		if zone == "-" {
			zone = ""
		}
		if unit, ok := timeUnits[unitName]; ok {
			return &arrow.TimestampType{Unit: unit, TimeZone: zone}
		}
	case "decimal":
		return parseDecimal(rest)
	case "fixed_size_list":
		return parseFixedSizeList(rest)
	case "dict":
		rest, _ = cutLast(rest)
		valueName, indexName := cutLast(rest)
		if value, index := parseLeafType(valueName), plainTypes[indexName]; value != nil && index != nil && arrow.IsInteger(index.ID()) {
			return &arrow.DictionaryType{IndexType: index, ValueType: value}
		}
	}
	return nil
}

func parseDecimal(text string) arrow.DataType {
	var bits, precision, scale int32
	if _, err := fmt.Sscanf(text, "%d:%d:%d", &bits, &precision, &scale); err != nil || precision < 1 || int32(int8(scale)) != scale {
		return nil
	}
	switch {
	case bits == 128 && precision <= 38:
		return &arrow.Decimal128Type{Precision: precision, Scale: scale}
	case bits == 256 && precision <= 76:
		return &arrow.Decimal256Type{Precision: precision, Scale: scale}
	}
	return nil
}

func parseFixedSizeList(text string) arrow.DataType {
	itemName, sizeText := cutLast(text)
	item := arrow.Field{Name: "item", Type: parseLeafType(itemName), Nullable: true}
	if itemName == bfloat16Extension {
		item.Type = &arrow.FixedSizeBinaryType{ByteWidth: 2}
		item.Metadata = arrow.NewMetadata([]string{ExtensionMetadataKey, ExtensionNameKey}, []string{"", bfloat16Extension})
	}
	if size, ok := parseCount(sizeText); ok && size > 0 && item.Type != nil {
		return arrow.FixedSizeListOfField(size, item)
	}
	return nil
}

func parseCount(text string) (int32, bool) {
	count, err := strconv.ParseUint(text, 10, 31)
	return int32(count), err == nil
}

func cutLast(text string) (before, last string) {
	i := strings.LastIndexByte(text, ':')
	return text[:max(i, 0)], text[i+1:]
}

// spellLeafType is the inverse of parseLeafType. It returns "" for a type that Lance has no name for.
func spellLeafType(dataType arrow.DataType) string {
	var text string
	switch t := dataType.(type) {
	case arrow.ExtensionType:
		return spellLeafType(t.StorageType())
	case *arrow.FixedSizeBinaryType:
		text = fmt.Sprintf("fixed_size_binary:%d", t.ByteWidth)
	case *arrow.TimestampType:
		if text = fmt.Sprintf("timestamp:%s:%s", t.Unit, t.TimeZone); t.TimeZone == "" {
			text += "-"
		}
	case arrow.DecimalType:
		text = fmt.Sprintf("decimal:%d:%d:%d", t.BitWidth(), t.GetPrecision(), t.GetScale())
	case *arrow.DictionaryType:
		text = fmt.Sprintf("dict:%s:%s:false", spellLeafType(t.ValueType), spellLeafType(t.IndexType))
	case *arrow.FixedSizeListType:
		item := spellLeafType(t.Elem())
		if name, _ := t.ElemField().Metadata.GetValue(ExtensionNameKey); name == bfloat16Extension && item == "fixed_size_binary:2" {
			item = name
		}
		text = fmt.Sprintf("fixed_size_list:%s:%d", item, t.Len())
	default:
		for name, plain := range plainTypes {
			if arrow.TypeEqual(plain, dataType) {
				return name
			}
		}
	}
	if parseLeafType(text) == nil {
		return ""
	}
	return text
}
