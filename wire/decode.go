package wire

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// Decode reads one JSON object into the struct that target points to. Unlike encoding/json it refuses unknown, repeated
// and miscased keys, takes null as an absent key, and takes integers as numbers or as decimal strings. No bytes at all
// are an empty object.
func Decode(data []byte, target any) error {
	if len(data) > MaxRequestBytes {
		return Errorf(TooLarge, "the request has %d bytes of JSON; the limit is %d", len(data), MaxRequestBytes)
	}
	if !utf8.Valid(data) {
		return Errorf(BadRequest, "the request is not UTF-8 JSON")
	}
	in := &tokens{data: data}
	if in.atEnd() {
		return nil
	}
	if in.peek() != '{' {
		return Errorf(BadRequest, "the request must be a JSON object, not %s", in.describeNext())
	}
	err := decodeValue(in, reflect.ValueOf(target).Elem())
	if err == nil && !in.atEnd() {
		err = in.expected("the end of the request")
	}
	if err != nil && ReasonOf(err) == "" {
		return Errorf(BadRequest, "%w", err)
	}
	return err
}

// decodeValue recurses over the target's type, not over the input, so input cannot deepen the stack.
func decodeValue(in *tokens, target reflect.Value) error {
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return decodeValue(in, target.Elem())
	case reflect.Struct:
		return decodeStruct(in, target)
	case reflect.Map:
		return decodeMap(in, target)
	case reflect.Slice:
		if key, isKey := target.Addr().Interface().(*Key); isKey && in.peek() == '"' {
			*key = make(Key, 1)
			return decodeValue(in, target.Index(0))
		}
		return decodeSlice(in, target)
	case reflect.Array:
		return decodeArray(in, target)
	case reflect.String:
		text, err := in.text()
		target.SetString(text)
		return err
	case reflect.Bool:
		value, err := in.boolean()
		target.SetBool(value)
		return err
	case reflect.Uint64:
		value, err := in.unsigned()
		target.SetUint(value)
		return err
	case reflect.Float64:
		value, err := in.float()
		target.SetFloat(value)
		return err
	default:
		return Errorf(Internal, "a request cannot hold a %s", target.Type())
	}
}

func decodeStruct(in *tokens, target reflect.Value) error {
	fields := fieldsOf(target.Type())
	seen := make([]string, 0, 8)
	return in.object(func(key string) error {
		index, known := fields[key]
		if !known {
			return fmt.Errorf("unknown key %s%s", quote(key), Hint(key, slices.Sorted(maps.Keys(fields))))
		}
		if slices.Contains(seen, key) {
			return fmt.Errorf("key %q is given twice", key)
		}
		seen = append(seen, key)
		if in.literal("null") {
			return nil
		}
		return under(key, decodeValue(in, target.FieldByIndex(index)))
	})
}

func decodeMap(in *tokens, target reflect.Value) error {
	target.Set(reflect.MakeMap(target.Type()))
	return in.object(func(key string) error {
		if target.Len() >= MaxColumns {
			return Errorf(TooLarge, "more than %d keys", MaxColumns)
		}
		if target.MapIndex(reflect.ValueOf(key)).IsValid() {
			return fmt.Errorf("key %s is given twice", quote(key))
		}
		if in.literal("null") {
			return nil
		}
		value := reflect.New(target.Type().Elem()).Elem()
		if err := decodeValue(in, value); err != nil {
			return under(key, err)
		}
		target.SetMapIndex(reflect.ValueOf(key), value)
		return nil
	})
}

func decodeSlice(in *tokens, target reflect.Value) error {
	limit := MaxSelectorRows
	if target.Type().Elem().Kind() == reflect.String {
		limit = MaxUploadsPerCommit
	}
	expected := 0
	switch target.Type().Elem().Kind() {
	case reflect.Uint64, reflect.Float64:
		expected = in.flatLength()
	case reflect.Array:
		expected = in.listsLeft()
	}
	target.Set(reflect.MakeSlice(target.Type(), 0, min(expected, limit)))
	return in.list(func(i int) error {
		if i >= limit {
			return Errorf(TooLarge, "a list may have at most %d entries", limit)
		}
		in.entries++
		if in.entries > MaxListEntries {
			return Errorf(TooLarge, "the lists of a request may have at most %d entries together", MaxListEntries)
		}
		if i == target.Cap() {
			target.Grow(max(i, 4))
		}
		target.SetLen(i + 1)
		if err := decodeValue(in, target.Index(i)); err != nil {
			return fmt.Errorf("entry %d: %w", i, err)
		}
		return nil
	})
}

func decodeArray(in *tokens, target reflect.Value) error {
	count := 0
	err := in.list(func(i int) error {
		count++
		if count > target.Len() {
			return fmt.Errorf("expected a list of %d, found a longer one", target.Len())
		}
		return decodeValue(in, target.Index(i))
	})
	if err == nil && count != target.Len() {
		return fmt.Errorf("expected a list of %d, found one of %d", target.Len(), count)
	}
	return err
}

func under(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", quote(key), err)
}

func quote(text string) string { return strconv.Quote(shorten(text, 120)) }

var fieldTables sync.Map // reflect.Type to map[string][]int

func fieldsOf(t reflect.Type) map[string][]int {
	if table, ok := fieldTables.Load(t); ok {
		return table.(map[string][]int)
	}
	table := map[string][]int{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			table[name] = field.Index
		}
	}
	fieldTables.Store(t, table)
	return table
}
