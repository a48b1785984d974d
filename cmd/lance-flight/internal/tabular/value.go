package tabular

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// parser reads the values of one column as its type. It refuses whatever it would have to round or guess.
type parser struct {
	decimal rune
	// guessed says that the type came from the values, and not from the dataset or the user.
	guessed bool
	// replaces says that the value takes the place of another, so that to leave it out is not to say null.
	replaces bool
}

var errOmitted = errors.New("the row leaves it out, and a merge would set it to null; " +
	"give its value or null in every row, or merge the rows that have it on their own")

// append adds a value, and adds its bytes to size.
func (p parser) append(builder array.Builder, value any, size *int) error {
	_, isOmitted := value.(omitted)
	if isOmitted && p.replaces {
		return errOmitted
	}
	*size += 8 // What a number, an offset or a null takes.
	if value == nil || isOmitted {
		builder.AppendNull()
		return nil
	}
	extension, ok := builder.(interface{ StorageBuilder() array.Builder })
	if ok && IsText(extension.StorageBuilder().Type()) {
		builder = extension.StorageBuilder()
	}
	if text, ok := builder.(interface{ Append(string) }); ok {
		spelt := textOf(value)
		*size += len(spelt)
		text.Append(spelt)
		return nil
	}
	if _, nested := builder.Type().(arrow.NestedType); nested {
		return p.appendNested(builder, value, size)
	}
	text := strings.TrimSpace(textOf(value))
	if isMissing(text) && (p.guessed || !arrow.IsFloating(builder.Type().ID()) || !strings.EqualFold(text, "nan")) {
		builder.AppendNull()
		return nil
	}
	if _, fromJSON := value.(json.Number); fromJSON || p.decimal == 0 {
		p.decimal = '.'
	}
	if err := p.appendScalar(builder, text); err != nil {
		return fmt.Errorf("%s cannot be read as %s: %w", excerpt(text), builder.Type(), err)
	}
	return nil
}

func textOf(value any) string {
	switch value := value.(type) {
	case cell:
		return string(value)
	case string:
		return value
	case json.Number:
		return string(value)
	}
	return jsonText(value)
}

func (p parser) appendNested(builder array.Builder, value any, size *int) error {
	if text, ok := value.(cell); ok {
		if isMissing(string(text)) {
			builder.AppendNull()
			return nil
		}
		var err error
		if value, err = decodeValue(newDecoder(string(text)), 0); err != nil || !json.Valid([]byte(text)) {
			return fmt.Errorf("%s cannot be read as %s: write it as JSON", excerpt(string(text)), builder.Type())
		}
	}
	items, isList := value.([]any)
	members, isObject := value.(object)
	switch builder := builder.(type) {
	case *array.MapBuilder:
		if isObject {
			return p.appendMap(builder, members, size)
		}
	case *array.StructBuilder:
		if isObject {
			return p.appendStruct(builder, members, size)
		}
	case array.ListLikeBuilder:
		if fixed, ok := builder.Type().(*arrow.FixedSizeListType); ok && isList && int(fixed.Len()) != len(items) {
			return fmt.Errorf("the list has %d values where %d are needed", len(items), fixed.Len())
		}
		if isList {
			return p.appendList(builder, items, size)
		}
	}
	return fmt.Errorf("%s cannot be read as %s", excerpt(textOf(value)), builder.Type())
}

func (p parser) appendList(builder array.ListLikeBuilder, items []any, size *int) error {
	p.replaces = false // An item is new, and stands for no earlier one.
	builder.Append(true)
	for _, item := range items {
		if err := p.append(builder.ValueBuilder(), item, size); err != nil {
			return err
		}
	}
	return nil
}

func (p parser) appendMap(builder *array.MapBuilder, members object, size *int) error {
	p.replaces = false
	builder.Append(true)
	for _, m := range members {
		err := cmp.Or(p.append(builder.KeyBuilder(), m.key, size), p.append(builder.ItemBuilder(), m.value, size))
		if err != nil {
			return err
		}
	}
	return nil
}

func (p parser) appendStruct(builder *array.StructBuilder, members object, size *int) error {
	kind := builder.Type().(*arrow.StructType)
	for _, m := range members {
		if _, known := kind.FieldIdx(m.key); !known {
			return fmt.Errorf("%s has no field %s", kind, excerpt(m.key))
		}
	}
	builder.Append(true)
	for i := range kind.NumFields() {
		name := kind.Field(i).Name
		if err := p.append(builder.FieldBuilder(i), members.get(name), size); err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
	}
	return nil
}

var booleanWords = map[string]bool{
	"true": true, "t": true, "yes": true, "y": true, "1": true,
	"false": false, "f": false, "no": false, "n": false, "0": false,
}

func (p parser) appendScalar(builder array.Builder, text string) error {
	switch builder := builder.(type) {
	case *array.BooleanBuilder:
		value, known := booleanWords[strings.ToLower(text)]
		if !known {
			return errors.New("write true or false")
		}
		builder.Append(value)
		return nil
	case *array.Date32Builder, *array.Date64Builder:
		day, _, err := readTime(text, time.UTC)
		if hour, minute, second := day.Clock(); err != nil || hour+minute+second+day.Nanosecond() != 0 {
			return errors.New("write it as 2024-01-31")
		}
		return builder.AppendValueFromString(day.Format(time.DateOnly))
	case *array.TimestampBuilder:
		return appendTimestamp(builder, text)
	case *array.BinaryBuilder, *array.FixedSizeBinaryBuilder:
		return errors.New("bytes cannot come from a text file; use Parquet")
	}
	if isNumber(builder.Type()) {
		return p.appendNumber(builder, text)
	}
	return builder.AppendValueFromString(text)
}

func (p parser) appendNumber(builder array.Builder, text string) error {
	floating := arrow.IsFloating(builder.Type().ID())
	n, ok := readNumber(text, p.decimal)
	switch {
	case floating && strings.TrimPrefix(text, "-") == hugeNumber:
		text = strings.Replace(text, hugeNumber, "inf", 1)
	case ok:
		text = n.String()
	case !floating || (!isInfinity(text) && !strings.EqualFold(text, "nan")):
		return errors.New("it is not a number")
	}
	if !floating && (n.fraction != "" || n.exponent != "") {
		digits := 0
		if decimal, ok := builder.Type().(arrow.DecimalType); ok {
			digits = max(0, int(decimal.GetScale()))
		}
		exact, _ := new(big.Rat).SetString(text)
		if needed, _ := exact.FloatPrec(); needed > digits {
			return errors.New("it has too many digits after the decimal mark")
		}
		text = exact.FloatString(digits)
	}
	if builder.AppendValueFromString(text) != nil {
		return errors.New("it is out of range")
	}
	return nil
}

// readTime takes only the forms that start with the year, since 01/02/2024 is two different days.
func readTime(text string, zone *time.Location) (moment time.Time, zoned bool, err error) {
	text = strings.Replace(strings.Replace(text, "/", "-", 2), " ", "T", 1)
	if bare, ok := strings.CutSuffix(text, " UTC"); ok {
		text = bare + "Z"
	}
	for _, clock := range []string{"", "T15:04:05", "T15:04"} {
		for _, offset := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
			if moment, err = time.ParseInLocation("2006-1-2"+clock+offset, text, zone); err == nil {
				return moment, offset != "", nil
			}
		}
	}
	return moment, false, errors.New("write it as 2024-01-31 13:45:00")
}

func appendTimestamp(builder *array.TimestampBuilder, text string) error {
	kind := builder.Type().(*arrow.TimestampType)
	zone, err := kind.GetZone()
	if err != nil {
		return err
	}
	moment, zoned, err := readTime(text, zone)
	if err != nil {
		return err
	}
	if _, offset := moment.Zone(); zoned && offset != 0 && kind.TimeZone == "" {
		return errors.New("the column has no time zone; leave the offset out")
	}
	stamp, err := arrow.TimestampFromTime(moment, kind.Unit)
	if err != nil || !stamp.ToTime(kind.Unit).Equal(moment) {
		return errors.New("it is out of range, or finer than the column's unit")
	}
	builder.Append(stamp)
	return nil
}
