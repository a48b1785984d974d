package tabular

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const clean = "path,code,score,caption\na.jpg,007,0.5,\"Café, au lait\"\nb.jpg,012,1234.25,\nc.jpg,100,-2,\"5\"\" disk\"\n"

const cleanRows = `[{"path":"a.jpg","code":"007","score":0.5,"caption":"Café, au lait"},
	{"path":"b.jpg","code":"012","score":1234.25,"caption":null}, {"path":"c.jpg","code":"100","score":-2,"caption":"5\" disk"}]`

// contents is a table with all its batches.
type contents struct {
	*Table
	Batches []Batch
}

func read(t *testing.T, content string, options Options) (*contents, error) {
	return readShards(t, options, content)
}

func readShards(t *testing.T, options Options, shards ...string) (*contents, error) {
	var files []File
	for i, content := range shards {
		files = append(files, File{Path: filepath.Join(t.TempDir(), fmt.Sprint("manifest", i))})
		require.NoError(t, os.WriteFile(files[i].Path, []byte(content), 0o600))
	}
	table, err := Open(t.Context(), files, options)
	if err != nil {
		return nil, err
	}
	defer table.Close()
	result := &contents{Table: table}
	for _, shard := range table.Shards {
		for batch, err := range shard.Batches(t.Context()) {
			if err != nil {
				return nil, err
			}
			result.Batches = append(result.Batches, batch)
		}
	}
	return result, nil
}

func requireRows(t *testing.T, want, content string, options Options) *contents {
	t.Helper()
	table, err := read(t, content, options)
	require.NoError(t, err)
	require.Len(t, table.Batches, 1)
	got, err := json.Marshal(table.Batches[0].RecordBatch)
	require.NoError(t, err)
	require.JSONEq(t, want, string(got))
	return table
}

func encode(t *testing.T, scheme encoding.Encoding, text string) string {
	encoded, err := scheme.NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func zipped(t *testing.T, text string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, err := writer.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return out.String()
}

func TestFilesAsPeopleSaveThemLoadLikeCleanOnes(t *testing.T) {
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	squeezer, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	semicolons := "path;code;score;caption\na.jpg;007;0,5;Café, au lait\nb.jpg;012;1.234,25;\nc.jpg;100;-2;5\" disk\n"
	for name, content := range map[string]string{
		"clean":             clean,
		"BOM":               "\ufeff" + clean,
		"CRLF":              swap("\n", "\r\n"),
		"CR":                swap("\n", "\r"),
		"CR CR LF":          swap("\n", "\r\r\n"),
		"no last line end":  strings.TrimSpace(clean),
		"blank rows":        "\n" + swap("\nb", "\n\n  \n,,,\nb") + ",,,\n\n",
		"trailing commas":   swap("\n", ",\n"),
		"spaces":            swap(", au", ", au", ",", ", "),
		"tabs":              swap(", au", ", au", ",", "\t"),
		"semicolons":        semicolons,
		"sep line":          "sep=;\r\n" + semicolons,
		"title":             "Pets of 2024\n\n" + clean,
		"title with commas": "Pets, sorted; by name\n" + clean,
		"padded title":      "Export of photos.csv;;;\n;;;\n" + semicolons,
		"title with quote":  "\"Best\" pets\n" + clean,
		"export details":    "Source,/data/list.json\nRows,3\n\n" + clean,
		"column groups":     "file,,measures,\n" + clean,
		"comments":          "# made by a.py, from x/y.json\n" + clean,
		"pandas index":      swap("path", ",path", "a.jpg", "0,a.jpg", "b.jpg", "1,b.jpg", "c.jpg", "2,c.jpg"),
		"joined files":      swap("\nc", "\n\ufeffpath,code,score,caption\nc"),
		"thousands":         swap("1234.25", `"1,234.25"`, "-2", "−2"),
		"UTF-16":            encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), clean),
		"UTF-32":            encode(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), clean),
		"gzip":              zipped(t, clean),
		"zstd":              string(squeezer.EncodeAll([]byte(clean), nil)),
		"JSON array":        cleanRows,
		"JSON Lines":        "\ufeff" + strings.NewReplacer("[", "", "]", "", "},", "}\r\n\r\n", "null", "NaN").Replace(cleanRows),
	} {
		t.Run(name, func(t *testing.T) {
			requireRows(t, cleanRows, content, Options{})
			requireRows(t, cleanRows, content, Options{LikelyNames: []string{"path", "file"}})
		})
	}
}

func TestHeadersAboveRowsOfPlainText(t *testing.T) {
	const rows = `[{"name":"ann","kind":null},{"name":"bo","kind":"file"}]`
	known := Options{Known: map[string]arrow.DataType{"name": arrow.BinaryTypes.String}, LikelyNames: []string{"file"}}
	requireRows(t, rows, "name,kind\nann,\nbo,file\n", Options{})
	requireRows(t, rows, "name,kind\n\nann,\nbo,file\n", known)
	requireRows(t, rows, "Made by Ann\nNAME,kind\nann,\nbo,file\n", known)
	requireRows(t, rows, "Made by,Ann\nname,kind\nann,\nbo,file\n", Options{HeaderLine: 2})
	requireRows(t, `[{"img":"a.jpg","kind":"file"}]`, "img,kind\na.jpg,file\n", known)
	requireRows(t, `[{"path":"a.jpg"},{"path":"b;c.jpg"}]`, "a.jpg\nb;c.jpg\n", Options{})
	requireRows(t, `[{"path":"a.jpg"}]`, "# My photos\npath\na.jpg\n", Options{})
	requireRows(t, `[{"img":"a.jpg","0":1,"1":2}]`, "img,0,1\na.jpg,1,2\n", Options{})
	requireRows(t, `[{"a":"a","b":"b"},{"a":"c","b":"d"}]`, "a,b\na,b\nc,d\n", Options{HeaderLine: 1})
}

func TestAPlainFirstLineIsTheHeader(t *testing.T) {
	likely := Options{LikelyNames: []string{"path", "file", "image"}}
	for content, rows := range map[string]int64{
		"word,kind\ncat,noun\nfile,verb\ndog,noun\n":        3,
		"word,kind\ncat,noun\n\nfile,image\ndog,noun\n":     3,
		"word\ttext\ncat\tOpen, file\ndog\tShut, it\n":      2,
		"word,n\nfile,1\npath,2\n":                          2,
		"img,kind\nnone,file\na.jpg,cat\n":                  2,
		"word\ncat\nfile\ndog\n":                            3,
		"# word,kind\nfile,noun\n#cat,noun\n":               2,
		"word,kind,note\ncat,,\nfile,image,path\nTotal,,\n": 3,
	} {
		table, err := read(t, content, likely)
		require.NoError(t, err, content)
		require.Equal(t, "line 2", table.Batches[0].Place(0), content)
		require.Equal(t, rows, table.Batches[0].NumRows(), content)
	}
}

func TestQuotesAreTextOrEncloseOrTheDoubtIsNamed(t *testing.T) {
	for _, c := range []struct {
		cells, doubt string
		quotes       Quotes
		want         []string
	}{
		{cells: `"Stop," she said.~Go`, want: []string{`"Stop," she said.`, "Go"}},
		{cells: `"Never closed~Go`, want: []string{`"Never closed`, "Go"}},
		{cells: `"Go."~He said "no"`, want: []string{`"Go."`, `He said "no"`}},
		{cells: `"Go."~"He said ""no"""`, want: []string{"Go.", `He said "no"`}},
		{cells: "\"two\r\nlines\"~\"a\tb\"", want: []string{"two\r\nlines", "a\tb"}},
		{cells: "\"As Excel, too\"\r~Go\r", want: []string{"As Excel, too", "Go"}},
		{cells: `"Open~Between~Close"`, doubt: "line 2: a quote opens that closes on line 4"},
		{cells: `Go~"Stop, thief!"`, doubt: "line 3: the quotes around"},
		{cells: `"Open~Close"`, quotes: QuotesLiteral, want: []string{`"Open`, `Close"`}},
		{cells: `"Open~Close"`, quotes: QuotesEnclose, want: []string{"Open\na.wav\tClose"}},
	} {
		for _, delimiter := range []string{"\t", "|"} {
			swap := strings.NewReplacer("\t", delimiter, "~", "\na.wav"+delimiter).Replace
			table, err := read(t, swap("path\tsentence~"+c.cells), Options{Quotes: c.quotes})
			if c.doubt != "" {
				require.ErrorContains(t, err, c.doubt)
				require.ErrorContains(t, err, "--quotes literal")
				continue
			}
			require.NoError(t, err, c.cells)
			require.EqualValues(t, len(c.want), table.Batches[0].NumRows(), c.cells)
			for row, want := range c.want {
				require.Equal(t, swap(want), table.Batches[0].Column(1).ValueStr(row))
			}
		}
	}
	requireRows(t, `[{"a":"x","b":"y"}]`, "\"a\"\t\"b\"\n\"x\"\t\"y\"\n", Options{})
	requireRows(t, `[{"a":"x","b":1}]`, "\"a\"\tb\n\"x\"\t1\n", Options{})
	requireRows(t, `[{"a":1,"b":"one\ntwo, three"}]`, "a,b\n1,\"one\ntwo, three\"\n", Options{})
}

func TestWhatCannotBeReadNamesItsLineAndCause(t *testing.T) {
	for content, want := range map[string]string{
		"":                                    "the file is empty",
		"path,n\na.jpg,1\n\nb.jpg\n":          "line 4: the header has 2 cells and this row 1",
		"path,text\na.jpg,x, y\nb.jpg,x, z\n": "line 2: the header has 2 cells and this row 3",
		"path,text\r\na.jpg,\"x\r\ny\"\r\nb.jpg,\"open\r\nc.jpg,z\r\n": "line 4: a quote opens and never closes",
		"path,text\na.jpg,\"a\" b\n":                                   "line 2: text follows the closing quote",
		"path,n,n\na.jpg,1,2\n":                                        `line 1: two columns are called "n"`,
		"path,,n\na.jpg,x,2\n":                                         "line 2: column 2 holds \"x\", but has no name",
		"a.jpg,cat\nb.jpg,dog\n":                                       "line 1: \"a.jpg,cat\" is data",
		"path,text\na.jpg,é\nb.jpg,\xe9\n":                             "line 3 is not UTF-8",
		"path,text\na.jpg,\"Open\nb.jpg,Close\"\n":                     "line 2: a quote opens that closes on line 3",
		"a.wav\t\"Stop,\" she said.\nb.wav\tGo\n":                      "line 1: ",
		"LJ001-0001|Printing\nLJ001-0002|Modern\n":                     "is data",
		"1,cat\n2,dog\n":                                               "is data",
		"name,kind\nann,x,path\nbo,y,z\n":                              "line 2: the header has 2 cells and this row 3",
		"Title\nname;kind\nann;x\n":                                    "--header-line",
		"By,Ann\nRows,1\n\nimg,kind\na.jpg,cat\n":                      "line 1 and line 4 could each be the header",
		"word,kind\ncat,noun\nword,kind\n":                             "line 3 repeats the header",
		"p\x00a\x00t\x00h\x00\n\x00":                                   "--encoding",
		"\xff\xfep\x00\n\x00\x00\xd8a\x00":                             "line 2 is not valid",
		zipped(t, clean)[:70]:                                          "cut short",
		"PK\x03\x04":                                                   "save it as CSV",
		"PAR1\x15broken PAR1":                                          "not a readable Parquet file",
		"{\"a\":1}\n\n{\"a\":2,}\n":                                    "line 3: not valid JSON",
		"{\"a\":1}\n{\"a\":[2":                                         "line 2: the JSON ends before this row does",
		"[{\"a\":1},\n{\"a\":2}":                                       "line 2: ",
		"{\"a\":1}\n\"a.jpg\"\n":                                       "line 2: each row must be a JSON object",
		"{\"a\":1}\n}\n{\"a\":2}":                                      "line 2: ",
		"{\"a\":1,\"a\":2}":                                            `line 1: not valid JSON: key "a" is given twice`,
		"{\"a\":" + strings.Repeat("[", 100_000):                       "nest more than",
	} {
		_, err := read(t, content, Options{LikelyNames: []string{"path"}})
		require.ErrorContains(t, err, want, "%.40q", content)
	}
}

func TestOtherEncodingsAreNamedAndNotGuessed(t *testing.T) {
	for name, sample := range map[string]struct {
		scheme encoding.Encoding
		text   string
	}{
		"cp1251": {charmap.Windows1251, "кошка"}, "shift_jis": {japanese.ShiftJIS, "猫の写真"}, "mac_roman": {charmap.Macintosh, "café"},
		"windows-1254": {charmap.Windows1254, "Işık dağ"}, "latin-1": {charmap.Windows1252, "café"},
		"windows-1250": {charmap.Windows1250, "żółty młot"}, "cp437": {charmap.CodePage437, "Müller"},
	} {
		content := encode(t, sample.scheme, "path,text\na.jpg,"+sample.text+"\n")
		_, err := read(t, content, Options{})
		require.ErrorContains(t, err, "line 2 is not UTF-8", name)
		requireRows(t, `[{"path":"a.jpg","text":"`+sample.text+`"}]`, content, Options{Encoding: name})
	}
}

func TestTypesAreGuessedOnlyWhereNothingIsLost(t *testing.T) {
	for cells, want := range map[string]string{
		"1|-2|NA": "int64", "1|2.5|nan|inf": "float64", "1e-3|2": "float64", "TRUE|false|": "bool", "1,5|2": "float64",
		"007|8": "utf8", "+4912|3": "utf8", "12e3|45e6": "utf8", "1|99999999999999999999": "utf8", "9007199254740993|0.5": "utf8",
		"1,234|5": "utf8", "555 123 456|1": "utf8", "2024-01-02": "utf8", "NA|None": "utf8", "1.2.3|4": "utf8", "1|true": "utf8",
	} {
		table, err := read(t, "path;v\na.jpg;"+strings.ReplaceAll(cells, "|", "\na.jpg;"), Options{})
		require.NoError(t, err)
		require.Equal(t, want, table.Schema.Field(1).Type.String(), cells)
	}
	requireRows(t, `[{"path":"a.jpg","labels":"3,7"}]`, "path,labels\na.jpg,\"3,7\"\n", Options{})
	requireRows(t, `[{"a":1.5,"b":1234}]`, "a;b\n1,5;1.234\n", Options{})
	requireRows(t, `[{"a":"7","b":[1,2.5],"c":{"x":"NaN","y":null},"d":"[1]"},{"a":"007","b":null,"c":{"x":null,"y":true},"d":"{\"z\":1}"}]`,
		`{"a":7,"b":[1,2.5],"c":{"x":"NaN"},"d":[1]} {"a":"007","c":{"y":true},"d":{"z":1}}`, Options{})
}

func TestValuesAreReadAsKnownTypes(t *testing.T) {
	money := &arrow.Decimal128Type{Precision: 9, Scale: 2}
	utc, naive := arrow.FixedWidthTypes.Timestamp_s, &arrow.TimestampType{Unit: arrow.Second}
	vector := arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32)
	for _, c := range []struct {
		kind              arrow.DataType
		text, want, fault string
	}{
		{kind: arrow.BinaryTypes.String, text: "12", want: "12"},
		{kind: arrow.BinaryTypes.LargeString, text: "NA", want: "NA"},
		{kind: arrow.PrimitiveTypes.Int32, text: " 010 ", want: "10"},
		{kind: arrow.PrimitiveTypes.Uint64, text: "18446744073709551615", want: "18446744073709551615"},
		{kind: arrow.PrimitiveTypes.Int64, text: "12.0", want: "12"},
		{kind: arrow.PrimitiveTypes.Int64, text: "12.5", fault: "too many digits"},
		{kind: arrow.PrimitiveTypes.Int64, text: "1.000", fault: "--decimal"},
		{kind: arrow.PrimitiveTypes.Int8, text: "300", fault: "out of range"},
		{kind: arrow.PrimitiveTypes.Float32, text: "0,25", want: "0.25"},
		{kind: arrow.PrimitiveTypes.Float64, text: "1,234", fault: "--decimal"},
		{kind: arrow.PrimitiveTypes.Float64, text: "high", fault: "not a number"},
		{kind: money, text: "19,9", want: "19.9"},
		{kind: money, text: "0.125", fault: "too many digits"},
		{kind: arrow.FixedWidthTypes.Boolean, text: "Yes", want: "true"},
		{kind: arrow.FixedWidthTypes.Date32, text: "2024/1/31", want: "2024-01-31"},
		{kind: arrow.FixedWidthTypes.Date32, text: "01/02/2024", fault: "write it as 2024-01-31"},
		{kind: arrow.FixedWidthTypes.Date32, text: "45293", fault: "write it as 2024-01-31"},
		{kind: utc, text: "2024-01-31 13:45:00+01:00", want: "2024-01-31T12:45:00Z"},
		{kind: utc, text: "2024-01-31T13:45:00.5", fault: "finer than"},
		{kind: naive, text: "2024-01-31 13:45+01:00", fault: "no time zone"},
		{kind: vector, text: "[1, 2.5]", want: "[1,2.5]"},
		{kind: vector, text: "[1]", fault: "1 values where 2"},
	} {
		table, err := read(t, "path;V\n\na.jpg;"+c.text, Options{Types: map[string]arrow.DataType{"v": c.kind}})
		if c.fault != "" {
			require.ErrorContains(t, err, `line 3, column "v"`, c.text)
			require.ErrorContains(t, err, c.fault)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, arrow.Field{Name: "v", Type: c.kind, Nullable: true}, table.Schema.Field(1))
		require.Equal(t, c.want, table.Batches[0].Column(1).ValueStr(0))
	}
}

func parquetOf(t *testing.T) []byte {
	table := requireRows(t, cleanRows, clean, Options{})
	var out bytes.Buffer
	rows := array.NewTableFromRecords(table.Schema, []arrow.RecordBatch{table.Batches[0].RecordBatch})
	require.NoError(t, pqarrow.WriteTable(rows, &out, 2, nil, pqarrow.DefaultWriterProps()))
	return out.Bytes()
}

func TestParquet(t *testing.T) {
	table := requireRows(t, cleanRows, string(parquetOf(t)), Options{})
	require.Equal(t, "row 3", table.Batches[0].Place(2))
}

func TestDamagedTextNeverPanics(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const marks = "\",;\t\r\n {}[]:\\.e-0\x00\xff"
	known := map[string]arrow.DataType{"score": arrow.PrimitiveTypes.Int32, "caption": arrow.ListOf(arrow.PrimitiveTypes.Int8)}
	for range 2000 {
		content := []byte([]string{clean, cleanRows}[random.IntN(2)])
		for range 1 + random.IntN(6) {
			content[random.IntN(len(content))] = marks[random.IntN(len(marks))]
		}
		content = content[:1+random.IntN(len(content))]
		options := Options{Types: []map[string]arrow.DataType{nil, known}[random.IntN(2)], HeaderLine: random.IntN(8) / 5}
		require.NotPanics(t, func() { _, _ = read(t, string(content), options) }, "%q", content)
	}
}

func TestDamagedParquetNeverPanics(t *testing.T) {
	whole := parquetOf(t)
	for at := range whole {
		content := bytes.Clone(whole)
		content[at] ^= 0xff
		require.NotPanics(t, func() { _, _ = read(t, string(content), Options{}) }, "byte %d", at)
	}
}

func TestRowsThatStraddleWindowsAreReadWhole(t *testing.T) {
	var csv, lines strings.Builder
	var want []string
	csv.WriteString("n,text\r\n")
	for i := range 3 * batchRows / 2 {
		text := strings.Repeat("é\"}\r\n猫", i%7) + "."
		if i == 100 {
			text = strings.Repeat(text, windowBytes/4)
		}
		want = append(want, text)
		fmt.Fprintf(&csv, "%d,\"%s\"\r\n", i, strings.ReplaceAll(text, `"`, `""`))
		fmt.Fprintf(&lines, `{"n":%d,"text":%s},`, i, jsonText(text))
	}
	for _, content := range []string{
		csv.String(), zipped(t, encode(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), csv.String())),
		"[" + strings.TrimSuffix(lines.String(), ",") + "]", strings.ReplaceAll(lines.String(), `"},`, "\"}\r\n"),
	} {
		table, err := read(t, content, Options{})
		require.NoError(t, err)
		var got []string
		for _, batch := range table.Batches {
			for row := range int(batch.NumRows()) {
				got = append(got, batch.Column(1).ValueStr(row))
			}
		}
		require.Equal(t, want, got)
	}
	_, err := read(t, csv.String()+"1,\xff\r\n", Options{})
	require.ErrorContains(t, err, fmt.Sprintf("line %d is not UTF-8", strings.Count(csv.String(), "\n")+1))
}

func TestShardsOfTextHaveTheTypesOfOneFile(t *testing.T) {
	for want, shards := range map[string][]string{
		"list<item: struct<x: float64 nullable, y: utf8 nullable>, nullable>": {
			`{"v":[]}`, `{"v":null}`, `{"v":[{"x":1}]}`, `{"v":[{"y":"a","x":0.5}]}`,
		},
		"int64":   {"k,v\na,9007199254740993\n", "v,k\n1.0,b\n", "k,v\n", ""},
		"utf8":    {"k,v\na,9007199254740993\n", "k,v\nb,1.5\n"},
		"float64": {"k,v\na,\n", "k;v\nb;1,5\n", `{"v":2}`},
		"bool":    {"k,w\na,1\n", "k,v\na,NA\n", `{"v":true}`},
	} {
		table, err := readShards(t, Options{}, shards...)
		require.NoError(t, err, want)
		fields, _ := table.Schema.FieldsByName("v")
		require.Equal(t, want, fields[0].Type.String())
	}
	table, err := readShards(t, Options{}, "k;v\na;1.234\n", "k;v\nb;1,5\n")
	require.NoError(t, err)
	require.Equal(t, "1234", table.Batches[0].Column(1).ValueStr(0))
}

func TestAFileWithoutAHeaderKeepsItsFirstRow(t *testing.T) {
	named := Options{ColumnNames: []string{"id", "text"}}
	for _, first := range []string{"utt_a|It was, he said.", "intro|and so it came to pass", "甲|你好。", "a\tGood morning!"} {
		content := first + "\n" + strings.Repeat("7"+first[strings.IndexAny(first, "|\t"):][:1]+"\"Well, yes\n", 2)
		content = strings.Replace(content, "7", "x", 1)
		_, err := read(t, content, Options{})
		require.ErrorContains(t, err, "--column-names", first)
		table, err := read(t, content, named)
		require.NoError(t, err, first)
		require.EqualValues(t, 3, table.Batches[0].NumRows())
		require.Equal(t, `"Well, yes`, table.Batches[0].Column(1).ValueStr(2))
	}
	doubtful := requireRows(t, `[{"a":"b","yes":"no"}]`, "a|yes\nb|no\n", Options{})
	require.Contains(t, doubtful.Notes[0], "--column-names")
	doubtful = requireRows(t, `[{"a":"b","Yes.":"no"}]`, "a,Yes.\nb,no\n", Options{})
	require.Contains(t, doubtful.Notes[0], "--column-names")
	_, err := read(t, "a|Yes, so|yes\nb|No, not|no\n", named)
	require.ErrorContains(t, err, "gives 2 columns and this row has 3")
	_, err = read(t, "id,text\n1,x\n", named)
	require.ErrorContains(t, err, "is a header")
	named.HeaderLine = 1
	requireRows(t, `[{"id":1,"text":"x"}]`, "a,b\n1,x\n", named)
}

// The library writes lists in three levels, so this file is written a column at a time.
func TestListsInTwoLevels(t *testing.T) {
	repeated := parquet.Repetitions.Repeated
	list := func(name string, repetition parquet.Repetition, child schema.Node) schema.Node {
		return schema.MustGroup(schema.NewGroupNodeConverted(
			name, repetition, schema.FieldList{child}, schema.ConvertedTypes.List, -1))
	}
	nested := list("a", parquet.Repetitions.Required, list("array", repeated, schema.NewInt32Node("array", repeated, -1)))
	var out bytes.Buffer
	writer := file.NewParquetWriter(&out, schema.MustGroup(schema.NewGroupNode("r", repeated, schema.FieldList{nested}, -1)))
	group, err := writer.AppendRowGroupChecked()
	require.NoError(t, err)
	column, err := group.NextColumn()
	require.NoError(t, err)
	_, err = column.(*file.Int32ColumnChunkWriter).WriteBatch([]int32{1, 2, 3}, []int16{2, 2, 2, 1, 0}, []int16{0, 2, 1, 1, 0})
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	requireRows(t, `[{"a":[[1,2],[3],[]]},{"a":[]}]`, out.String(), Options{})
}

func TestPagesOfOldAndSparingWriters(t *testing.T) {
	raw, err := compress.GetCodec(compress.Codecs.Lz4Raw)
	require.NoError(t, err)
	half := bytes.Repeat([]byte("page"), 50)
	block := raw.Encode(nil, half)
	frame := append(binary.BigEndian.AppendUint32([]byte{0, 0, 0, 200}, uint32(len(block))), block...)
	for _, c := range []struct {
		codec        compress.Compression
		stored, want []byte
	}{
		{compress.Codecs.Lz4, block, half},
		{compress.Codecs.Lz4, slices.Concat(frame, frame), slices.Concat(half, half)},
		{compress.Codecs.Snappy, nil, []byte{}},
		{compress.Codecs.Gzip, nil, []byte{}},
	} {
		codec, err := compress.GetCodec(c.codec)
		require.NoError(t, err)
		got, err := compress.Decode(codec, make([]byte, len(c.want)), c.stored)
		require.NoError(t, err)
		require.Equal(t, c.want, got)
	}
}
