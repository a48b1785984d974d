package sql_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lance-flight/lance-flight/internal/sql"
	"github.com/lance-flight/lance-flight/wire"
)

// sample has six rows of awkward values.
func sample(t testing.TB, mem memory.Allocator) arrow.RecordBatch {
	const times = `["2020-01-01T00:00:00Z", "2020-01-01T12:00:00Z", "2020-01-01T12:00:00.5Z", "2020-01-02T00:00:00Z", "1969-12-31T23:59:59Z", null]`
	types, nullable := arrow.PrimitiveTypes, func(name string, t arrow.DataType) arrow.Field {
		return arrow.Field{Name: name, Type: t, Nullable: true}
	}
	columns := []struct {
		name   string
		typ    arrow.DataType
		values string
	}{
		{"id", types.Int64, `[0, 1, 2, 3, 4, 5]`},
		{"i", types.Int64, `[0, 1, -7, 7, "9223372036854775807", null]`},
		{"i8", types.Int8, `[0, 1, -128, 127, 7, null]`},
		{"u", types.Uint64, `[0, 1, "9223372036854775808", "18446744073709551615", 7, null]`},
		{"f", types.Float64, `[0, "-0", "NaN", "Inf", 0.1, null]`},
		{"g", types.Float32, `[0, "-0", "NaN", 16777216, 0.1, null]`},
		{"dec", &arrow.Decimal128Type{Precision: 10, Scale: 2}, `["0", "1.10", "-7.25", "7", "0.1", null]`},
		{"s", arrow.BinaryTypes.String, `["a%b", "A_b", "straße", "İΣ", "a\\b", null]`},
		{"ls", arrow.BinaryTypes.LargeString, `["1", "2", "", "a\nb", "ΟΔΟΣ", null]`},
		{"dic", &arrow.DictionaryType{IndexType: types.Int8, ValueType: arrow.BinaryTypes.String}, `["a", "b", "a", "c", "B", null]`},
		{"b", arrow.FixedWidthTypes.Boolean, `[true, false, null, true, false, null]`},
		{"fb", &arrow.FixedSizeBinaryType{ByteWidth: 2}, `["YWI=", "Y2Q=", "/wA=", "YWI=", "YmI=", null]`},
		{"d", arrow.FixedWidthTypes.Date32, `["2020-01-01", "2020-01-01", "2020-01-01", "2020-01-02", "1969-12-31", null]`},
		{"ts", &arrow.TimestampType{Unit: arrow.Millisecond}, strings.ReplaceAll(times, "Z", "")},
		{"tz", &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "America/New_York"}, times},
		{"st", arrow.StructOf(nullable("x", types.Int32), nullable("Y", arrow.BinaryTypes.String)),
			`[{"x": 1, "Y": "a"}, {"Y": "b"}, null, {"x": 2}, null, {"x": 0, "Y": ""}]`},
		{"tags", arrow.ListOf(arrow.BinaryTypes.String), `[["a"], ["b", "a"], null, [], [null], ["c"]]`},
		{"nothing", arrow.Null, `[null, null, null, null, null, null]`},
		{"My Label", types.Int32, `[0, 1, 2, 3, 4, 5]`},
		{"order", types.Int32, `[0, 1, 2, 3, 4, 5]`},
		{"ORDER", types.Int32, `[1, 2, 3, 4, 5, 6]`},
	}
	var fields []arrow.Field
	var arrays []arrow.Array
	for _, column := range columns {
		values, _, err := array.FromJSON(mem, column.typ, strings.NewReader(column.values))
		require.NoError(t, err, column.name)
		defer values.Release()
		fields, arrays = append(fields, nullable(column.name, column.typ)), append(arrays, values)
	}
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, 6)
	t.Cleanup(batch.Release)
	return batch
}

func checkedAllocator(t *testing.T) memory.Allocator {
	mem := memory.NewCheckedAllocator(memory.NewGoAllocator())
	t.Cleanup(func() { mem.AssertSize(t, 0) })
	return mem
}

// selected spells the numbers of the rows that a filter selects, counting from first.
func selected(batch arrow.RecordBatch, first int, filter string) (string, error) {
	parsed, err := sql.ParseFilter(filter)
	if err != nil {
		return "", err
	}
	predicate, err := sql.Bind(parsed, batch.Schema())
	if err != nil {
		return "", err
	}
	passed, err := predicate.Passing(context.Background(), batch)
	if err != nil {
		return "", err
	}
	rows := ""
	for row := range int(batch.NumRows()) {
		if bitutil.BitIsSet(passed, row) {
			rows += fmt.Sprint(first + row)
		}
	}
	return rows, nil
}

// asInLance are answers that pylance gives for the sample.
var asInLance = map[string]string{
	"ID == 1 -- comment": "1", "`My Label` = 1": "1", "order = 1": "1", "ORDER = 1": "0", "Order = 1": "1",
	`s = "a%b"`: "0", "st.x IS NULL": "124", "st['x'] = 1": "0", "`st`.`Y` = 'a'": "0",
	"st IS NOT NULL": "0135", "nothing IS NULL": "012345", "nothing = 1": "", "TRUE": "012345", "NOT NULL": "",

	"i > 0.5": "134", "i = 1.0": "1", "i8 < 300": "01234", "u > -1": "01234", "u = 18446744073709551615": "3",
	"u = 18446744073709551614": "", "u < 18446744073709551616": "01234", "u > i": "23",
	"g = 0.1": "4", "g * 1 = 0.1": "", "g = 16777217": "3", "f = 1/10": "4", "1/10 = f": "01",
	"f = 0": "01", "f < 0": "", "f > 1e308": "23", "f = g": "012", "-f > 0": "2", "f IN (0)": "01", "f / 0 > 0": "01234",

	"i / 2 = -3": "2", "i % 2 = -1": "2", "i8 + 1 < 0": "2", "u - 1 < 0": "0",
	"u / 2 = 3.5": "4", "u % 2 = 1": "134", "1 + 2 * 3 = 7": "012345", "-id * 2 = -2": "1",
	"dec = 1.1": "1", "dec = 1.101": "", "dec > -7.251": "01234", "dec < 1e30": "01234", "dec / 3 = 0.366666": "1",
	"dec + dec = dec * id": "02", "dec IN (1.1, 7)": "13", "dec = DECIMAL(10,2) '1.10'": "1",

	"i IN (1, NULL)": "1", "i NOT IN (1, NULL)": "", "i IN (id, 7)": "013", "i NOT IN (0.5, 7)": "0124",
	"i NOT BETWEEN NULL AND 0": "134", "id + 1 BETWEEN 1 AND 1 + 1": "01", "b OR NOT b": "0134", "b IS NOT TRUE": "1245",
	"b > FALSE": "03", "b = b IS NULL": "25", "NOT id = 1 AND id = 2": "2", "i IS DISTINCT FROM 1": "02345",

	`s LIKE 'a\%b'`: "0", `s LIKE 'a\\b'`: "4", `s LIKE '%\b'`: "014", "s LIKE 'stra_e'": "2", "s LIKE '%r__e%'": "2",
	"s ILIKE 'STRAẞE'": "2", "s ILIKE 'STRASSE'": "", "s ILIKE '_ς'": "3", "ls LIKE 'a_b'": "3", "s LIKE s": "0123",
	"upper(s) = 'STRASSE'": "2", "lower(ls) = 'οδος'": "4", "s > ls": "0123", "lower(dic) = 'b'": "14",
	"dic IN ('a', 'c')": "023", "fb = X'6162'": "03", "s || id = 'a%b0'": "0", "substr(s, -1, 3) = 'a'": "04",
	"NOT regexp_match(s, '^a')": "1235", "NOT regexp_like(s, '^a')": "123", "coalesce(i, 5) = 5": "5",

	"d = DATE '2020-1-1'": "012", "d < TIMESTAMP '2020-01-01 12:00:00'": "0124", "d + 1 = DATE '2020-01-02'": "012",
	"ts = TIMESTAMP '2020-01-01T13:00:00+01:00'": "1", "ts = TIMESTAMP '2020-01-01 12:00:00.0001'": "1",
	"tz = TIMESTAMP '2020-01-01 07:00:00'": "1", "tz = TIMESTAMP '2020-01-01 12:00:00Z'": "1", "tz = d": "03",
	"tz < ts": "01234", "CAST(tz AS DATE) = DATE '2020-01-01'": "123", "ts < now()": "01234",
	"CAST(tz AS STRING) = '2020-01-01T07:00:00-05:00'": "1", "CAST(g AS STRING) = '16777216.0'": "3",
	"TRY_CAST(ls AS INT) IS NULL": "2345", "i::DOUBLE > 0.5": "134",

	"array_has(tags, 'a')": "01", "NOT array_has_any(tags, ['c'])": "0134", "NOT array_has_all(tags, ['a', 'b'])": "0345",
	"tags[-1] = 'a'": "01", "array_length(tags) = 0": "3", "array_has_all(tags, [])": "012345",
}

// beyondLance are filters that Lance refuses, with their standard meaning.
var beyondLance = map[string]string{
	"d = '2020-01-01'": "012", "ts > '2020-01-01 12:00:00.0001'": "23", "tz = '2020-01-01 07:00'": "1", "i = '7'": "3",
	"tz < TIMESTAMP '9999-01-01 00:00:00'": "01234", "ts >= TIMESTAMP '2020-01-02' - INTERVAL '12 hours'": "123",
	"id <> 0 AND 7 / id = 7": "1", "id = 0 OR 7 / id = 7": "01", "s LIKE 'a!%b' ESCAPE '!'": "0", "fb = 'ab'": "03",
	"st.y = 'a'": "0", `"st"."Y" = 'a'`: "0", "b IS UNKNOWN": "25", "i = +1": "1", "CAST(i AS VARCHAR) = '1'": "1", "NULL": "",
}

func TestFiltersSelectTheRightRowsFromAnySlice(t *testing.T) {
	mem := checkedAllocator(t)
	batch := sample(t, mem)
	for _, cases := range []map[string]string{asInLance, beyondLance} {
		for filter, want := range cases {
			for _, cut := range []int64{0, 1, 3} {
				got := ""
				for _, bounds := range [][2]int64{{0, cut}, {cut, batch.NumRows()}} {
					slice := batch.NewSlice(bounds[0], bounds[1])
					rows, err := selected(slice, int(bounds[0]), filter)
					slice.Release()
					assert.NoError(t, err, filter)
					got += rows
				}
				assert.Equal(t, want, got, "%s, cut at %d", filter, cut)
			}
		}
	}
}

func TestMistakesNameTheirPosition(t *testing.T) {
	mem := checkedAllocator(t)
	batch := sample(t, mem)
	for filter, want := range map[string]string{
		"":                      "at position 1: expected a column or a value but found the end",
		"'é' = s AND tgas = 1":  `at position 13: unknown column "tgas"; did you mean "tags"?`,
		"`my label` = 1":        `at position 1: unknown column "my label"; did you mean "My Label"?`,
		"st.xx = 1":             `at position 1: "st" has no field "xx"; did you mean "x"?`,
		"lowr(s) = 'a'":         `at position 1: unknown function "lowr"; did you mean "lower"?`,
		"id = 1 LIMIT 1":        `at position 8: expected an operator or the end but found "LIMIT"`,
		"id = 1; DROP TABLE t":  `at position 9: expected an operator or the end but found "DROP"`,
		"s = 'open":             "at position 5: this ' is never closed",
		"(id = 1":               "at position 8: expected ) but found the end",
		"id IN ()":              "at position 4: IN needs at least one value",
		"id IN (1, 'x')":        `at position 11: cannot compare column "id" of type int64 with the string "x"`,
		"s IN ('a', 1)":         `at position 12: cannot compare column "s" of type utf8 with a number`,
		"id = ?":                "at position 6: a filter cannot have parameters",
		"id":                    `at position 1: expected a condition but found column "id" of type int64`,
		"s = 1":                 `at position 5: cannot compare column "s" of type utf8 with a number`,
		"tags[0] = 'a'":         "at position 6: a list has no element 0",
		"st = 1":                `at position 4: cannot compare column "st" of type struct with a number`,
		"d = DATE '2021-02-29'": `at position 5: "2021-02-29" is not a date`,
		"7 / id = 1":            "at position 3: division by zero",
		"CAST(i AS INT) = 1":    "9223372036854775807 does not fit int32",
	} {
		_, err := selected(batch, 0, filter)
		assert.Equal(t, wire.BadRequest, wire.ReasonOf(err), filter)
		assert.ErrorContains(t, err, want, filter)
	}
}

func TestIntegersNeverWrap(t *testing.T) {
	batch := sample(t, checkedAllocator(t))
	for filter, want := range map[string]string{
		"i8 < 100 + 100": "01234", "i8 + i8 < 0": "2", "i8 * i8 = 16384": "2", "-i8 = 128": "2", "abs(i8) = 128": "2",
		"i < 100 AND i + 1 > 0": "013", "i * -1 < 0": "134", "-i - 1 < -8": "4", "i * 0 = 0": "01234",
		"u - u = 0": "01234", "(-9223372036854775808 + id) % -1 = 0": "012345", "u < 8 AND u * u = 49": "4",
	} {
		rows, err := selected(batch, 0, filter)
		assert.NoError(t, err, filter)
		assert.Equal(t, want, rows, filter)
	}
	for filter, want := range map[string]string{
		"i + 1 < 0":                     "at position 3: 9223372036854775807 + 1 overflows int64",
		"-2 - i < 0":                    "-2 - 9223372036854775807 overflows int64",
		"i * 3 < 0":                     "9223372036854775807 * 3 overflows int64",
		"-1 * -9223372036854775808 = 0": "overflows int64",
		"-9223372036854775808 * -1 = 0": "overflows int64",
		"-9223372036854775808 / -1 = 0": "overflows int64",
		"u + u = 0":                     "9223372036854775808 + 9223372036854775808 overflows uint64",
		"u * u = 0":                     "overflows uint64",
		"u - 1::INT UNSIGNED = 0":       "0 - 1 overflows uint64",
	} {
		_, err := selected(batch, 0, filter)
		assert.Equal(t, wire.BadRequest, wire.ReasonOf(err), filter)
		assert.ErrorContains(t, err, want, filter)
	}
}

func TestDoubleQuotesMeanWhatTheirWriterMeans(t *testing.T) {
	mem := checkedAllocator(t)
	batch := sample(t, mem)
	for filter, want := range map[string]string{
		`"dic" != 'a'`: "134", `'a' != "dic"`: "134", `"dic" IS NOT NULL`: "01234", `lower("dic") = 'b'`: "14",
		`"dic" NOT IN ('a', 'c')`: "14", `"id" > 3`: "45", `"dic" NOT LIKE 'a%'`: "134", `"st"."x" = 1`: "0",
		`id > 1 AND "dic" <> 'a'`: "34", `"s" > "ls"`: "0123", `"b"`: "03", `NOT "b"`: "14", `'a' IN ("dic")`: "02",
		`b = ("dic" = 'a')`: "014", `CAST("id" AS STRING) = '1'`: "1", `"tags"[1] = 'a'`: "0", `"My Label" = 1`: "1",

		`dic = "a"`: "02", `dic IN ("a", "c")`: "023", `s LIKE "a%"`: "04", `starts_with(s, "a")`: "04",
		`dic = lower("A")`: "02", `dic BETWEEN "a" AND "az"`: "02", `array_has_any(tags, ["c"])`: "5",
		`st["x"] = 1`: "0", `dic || "!" = "c!"`: "3", `d = DATE "2020-01-02"`: "3", `coalesce(dic, "z") = "z"`: "5",
		`dic IS NOT DISTINCT FROM "c" OR dic = "a"`: "023",
	} {
		rows, err := selected(batch, 0, filter)
		assert.NoError(t, err, filter)
		assert.Equal(t, want, rows, filter)
	}
	for _, filter := range []string{
		`"dci" != 'a'`, `'a' != "dci"`, `"dic" != "a"`, `"dci" != s`, `"dci" IS NOT NULL`, `lower("dci") != 'a'`,
		`"ts1"."x" = 1`, `id > 0 AND "dci" <> 'a'`, `b = ("dci" != 'a')`, `"id" > 0 AND s != "sl"`,
		`s != "ls"`, `s != "LS"`, `s NOT IN ('a', "ls")`, `s NOT LIKE "ls"`, `contains(s, "ls")`,
		strings.Repeat(`s != 'a' AND `, 20) + `s != "ls"`,
	} {
		_, err := selected(batch, 0, filter)
		assert.Equal(t, wire.BadRequest, wire.ReasonOf(err), filter)
		assert.ErrorContains(t, err, "put a column name in backticks, and a string in single quotes", filter)
	}
}

func TestDepthAndLengthAreBounded(t *testing.T) {
	const many = 100_000
	for _, filter := range []string{
		strings.Repeat("(", many) + "b", strings.Repeat("NOT ", many) + "b", strings.Repeat("- ", many) + "id",
		"id" + strings.Repeat("+1", many), "b" + strings.Repeat(" IS TRUE", many), strings.Repeat("lower(", many),
		"id" + strings.Repeat("::INT", many), strings.Repeat("[", many), strings.Repeat(" ", wire.MaxFilterBytes+1),
	} {
		_, err := sql.ParseFilter(filter)
		assert.Equal(t, wire.TooLarge, wire.ReasonOf(err), filter[:20])
	}
}

func TestLongFiltersAreNotDeep(t *testing.T) {
	mem := checkedAllocator(t)
	batch := sample(t, mem)
	chain := func(format, separator string, count int) string {
		terms := make([]string, count)
		for i := range terms {
			terms[i] = fmt.Sprintf(format, i+3)
		}
		return strings.Join(terms, separator)
	}
	// Each level uses its operand twice, so evaluating it twice would never end.
	nested := strings.Repeat("(", 60) + "id > 2" + strings.Repeat(") BETWEEN TRUE AND TRUE", 60)
	for filter, want := range map[string]string{
		"id IN (" + chain("%d", ",", 50_000) + ")": "345",
		chain("id = %d", " OR ", 10_000):           "345",
		chain("i <> %d", " AND ", 10_000):          "0124",
		chain("id + 0 = %d", " OR ", 1_000):        "345",
		nested:                                     "345",
	} {
		rows, err := selected(batch, 0, filter)
		require.NoError(t, err)
		assert.Equal(t, want, rows, filter[:20])
	}
}

func TestAPredicateNamesItsColumnsAndIsSharedSafely(t *testing.T) {
	mem := checkedAllocator(t)
	batch := sample(t, mem)
	parsed, err := sql.ParseFilter("ST.y <> 'b' AND upper(s) ILIKE 'a%' AND u % 2 = 0 AND st.Y IN ('a', 'c')")
	require.NoError(t, err)
	predicate, err := sql.Bind(parsed, batch.Schema())
	require.NoError(t, err)
	assert.Equal(t, [][]string{{"st", "Y"}, {"s"}, {"u"}}, predicate.Columns())
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if passed, err := predicate.Passing(t.Context(), batch); assert.NoError(t, err) {
				assert.EqualValues(t, 0b000001, passed[0]&0b111111)
			}
		})
	}
	group.Wait()
}

func TestADictionaryOfLongStringsIsExpandedALittleAtATime(t *testing.T) {
	mem := checkedAllocator(t)
	entries, _, err := array.FromJSON(memory.DefaultAllocator, arrow.BinaryTypes.String,
		strings.NewReader(`["a", "`+strings.Repeat("b", wire.MaxComputedTextBytes/64)+`"]`))
	require.NoError(t, err)
	indices, _, err := array.FromJSON(memory.DefaultAllocator, arrow.PrimitiveTypes.Int8, strings.NewReader("[0"+strings.Repeat(",1", 65)+",0]"))
	require.NoError(t, err)
	coded := array.NewDictionaryArray(&arrow.DictionaryType{IndexType: indices.DataType(), ValueType: entries.DataType()}, indices, entries)
	batch := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "c", Type: coded.DataType()}}, nil), []arrow.Array{coded}, 67)

	_, err = evaluate(mem, batch, "c")
	assert.Equal(t, wire.TooLarge, wire.ReasonOf(err))
	rows, err := selected(batch, 0, "c = 'a'")
	require.NoError(t, err)
	assert.Equal(t, "066", rows)
}

func TestAConstantFilterNeedsNoColumns(t *testing.T) {
	rows, err := selected(array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, 3), 0, "1 < 2")
	require.NoError(t, err)
	assert.Equal(t, "012", rows)
}

func FuzzFilter(f *testing.F) {
	for _, cases := range []map[string]string{asInLance, beyondLance} {
		for filter := range cases {
			f.Add(filter)
		}
	}
	batch := sample(f, memory.DefaultAllocator)
	f.Fuzz(func(t *testing.T, filter string) {
		whole, err := selected(batch, 0, filter)
		if err != nil {
			require.Contains(t, []wire.Reason{wire.BadRequest, wire.TooLarge}, wire.ReasonOf(err), err)
			return
		}
		head, err := selected(batch.NewSlice(0, 1), 0, filter)
		require.NoError(t, err)
		tail, err := selected(batch.NewSlice(1, 6), 1, filter)
		require.NoError(t, err)
		if lower := strings.ToLower(filter); !strings.Contains(lower, "now") && !strings.Contains(lower, "current") {
			require.Equal(t, whole, head+tail)
		}
	})
}

func BenchmarkFilter(b *testing.B) {
	const copies = 10_000
	small := sample(b, memory.DefaultAllocator)
	columns := make([]arrow.Array, small.NumCols())
	for i, column := range small.Columns() {
		var err error
		columns[i], err = array.Concatenate(slices.Repeat([]arrow.Array{column}, copies), memory.DefaultAllocator)
		require.NoError(b, err)
	}
	batch := array.NewRecordBatch(small.Schema(), columns, copies*small.NumRows())
	for _, filter := range []string{
		"i > 3 AND i8 < 9", "f > 0.5", "s = 'a%b'", "s ILIKE '%b%'", "i IN (1, 7, 9)", "u % 10 = 0", "dic = 'a'",
		"tz > TIMESTAMP '2020-01-01 00:00:00'",
	} {
		parsed, err := sql.ParseFilter(filter)
		require.NoError(b, err)
		predicate, err := sql.Bind(parsed, batch.Schema())
		require.NoError(b, err)
		b.Run(filter, func(b *testing.B) {
			for b.Loop() {
				_, err := predicate.Passing(b.Context(), batch)
				require.NoError(b, err)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(batch.NumRows()), "ns/row")
		})
	}
}

func TestAKeyMeansTheSameAtTheEndOfALongChain(t *testing.T) {
	batch := sample(t, checkedAllocator(t)).NewSlice(0, 2)
	defer batch.Release()
	for _, terms := range []int{1, 4000} {
		// Both 0 and 1 halve to 0 as the bigints that a select list sees, though not in a filter.
		key, err := sql.ParseFilter(strings.Repeat("id < 0 OR ", terms) + "u / 2 = 0")
		require.NoError(t, err)
		grouping, err := (&sql.Scope{Schema: batch.Schema()}).GroupBy([]sql.Expr{key})
		require.NoError(t, err)
		groups := grouping.Start(func(int64) error { return nil })
		require.NoError(t, groups.Add(t.Context(), batch))
		assert.Equal(t, 1, groups.Len(), terms)
	}
}
