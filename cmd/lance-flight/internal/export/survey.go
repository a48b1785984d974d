package export

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/internal/mediatype"
	"github.com/lance-flight/lance-flight/internal/set"
)

const (
	splitColumn = "split"
	// maxSplits is more than a dataset has. Each costs a scan.
	maxSplits = 100
	// firstSniffed is how many of a column's first blobs are looked at. Later ones are, at ever longer steps.
	firstSniffed = 16
)

// split is the rows with one value in the split column, where a null counts as "".
type split struct {
	name, value string
	rows        int64
}

func (j *job) splitValue(outline arrow.RecordBatch, row int) string {
	if !j.hasSplits {
		return ""
	}
	return tabular.TextAt(columnOf(outline, splitColumn), row)
}

// survey finds the splits, and what the blob columns hold.
func (j *job) survey(ctx context.Context) error {
	fields, found := j.schema.FieldsByName(splitColumn)
	j.hasSplits = found && tabular.IsText(fields[0].Type)
	var total int64
	var sample []uint64
	byValue := map[string]*split{}
	seen, next := make([]int, len(j.blobs)), make([]int, len(j.blobs))
	err := j.outline(ctx, j.Rows, func(outline arrow.RecordBatch, addresses []uint64) error {
		total += outline.NumRows()
		for row := 0; row < len(addresses) && len(j.splits) <= maxSplits; row++ {
			value := j.splitValue(outline, row)
			if byValue[value] == nil {
				s := &split{value: strings.Clone(value)}
				byValue[s.value] = s
				j.splits = append(j.splits, s)
			}
			byValue[value].rows++
		}
		for at, l := range leavesOf(j.schema, outline) {
			j.blobs[at].underNull = j.blobs[at].underNull || l.underNull
			for i, row := range l.rows {
				if !l.has(i) {
					continue
				}
				seen[at]++
				if seen[at] <= firstSniffed || seen[at] >= next[at] {
					next[at] = seen[at] + seen[at]/2
					sample = append(sample, addresses[row])
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	j.nameSplits(total)
	if err := j.findHuge(ctx); err != nil {
		return err
	}
	return j.sniff(ctx, set.Distinct(sample))
}

func (j *job) findHuge(ctx context.Context) error {
	for _, field := range j.schema.Fields() {
		if field.Type.ID() != arrow.UINT64 || j.Format == Parquet {
			continue
		}
		options := client.ScanOptions{Columns: []string{field.Name}, Limit: 1}
		options.Rows.Filter = new(fmt.Sprintf("`%s` > %d", field.Name, int64(math.MaxInt64)))
		err := j.scan(ctx, options, func(arrow.RecordBatch) error {
			j.huge = append(j.huge, field.Name)
			j.Note("%q has integers above 2^63, so datasets will give it as text", field.Name)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// notInNames matches what Hugging Face refuses in the name of a split, and what would hide a file.
var notInNames = regexp.MustCompile(`^_+|[^\pL\pN_]`)

func (j *job) nameSplits(total int64) {
	if len(j.splits) > maxSplits {
		j.Note("%q has more than %d values, so it is an ordinary column", splitColumn, maxSplits)
		j.splits = nil
	}
	if len(j.splits) == 0 || (len(j.splits) == 1 && j.splits[0].value == "") {
		j.hasSplits = false
		j.splits = []*split{{name: "train", rows: total}}
		return
	}
	taken := []string{"all"} // Hugging Face's word for every split.
	claim := func(s *split, name string) {
		s.name = name
		for slices.Contains(taken, strings.ToLower(s.name)) {
			s.name += "_"
		}
		taken = append(taken, strings.ToLower(s.name))
	}
	for _, s := range j.splits { // These keep their names, whatever comes before them.
		if slices.Contains(usualSplits, s.value) {
			claim(s, s.value)
		}
	}
	for _, s := range j.splits {
		if s.name == "" {
			name := strings.ToValidUTF8(s.value[:min(len(s.value), 100)], "")
			claim(s, cmp.Or(strings.TrimLeft(notInNames.ReplaceAllString(name, "_"), "_"), "unassigned"))
		}
		if s.name != s.value {
			j.Note("the rows whose %s is %q are in the split %s", splitColumn, s.value, s.name)
		}
	}
}

var usualSplits = []string{"train", "validation", "test"}

func (s *split) isUnusual() bool { return !slices.Contains(usualSplits, s.name) }

// sniff gives each blob column the kind that its feature names, or else that most of a sample has.
func (j *job) sniff(ctx context.Context, sample []uint64) error {
	extensions := make([][]string, len(j.blobs))
	visit := func(rows batch) error {
		for _, b := range slices.Concat(j.blobsOf(rows)...) {
			head, err := b.head()
			if err != nil {
				return err
			}
			if len(head) > 0 {
				extensions[b.leaf] = append(extensions[b.leaf], mediatype.ExtensionOf(head))
			}
		}
		return nil
	}
	if len(sample) > 0 {
		if err := j.read(ctx, client.Addresses(sample...), nil, visit); err != nil {
			return err
		}
	}
	for i, column := range j.blobs {
		column.kind = strings.ToLower(typeOf(column.feature))
		if usualExtensions[column.kind] == "" {
			column.kind = commonest(extensions[i], kindOf)
		}
		others := func(extension string) bool { return kindOf(extension) != column.kind || column.kind == "" }
		withoutDot := func(extension string) string { return strings.TrimPrefix(extension, ".") }
		usual := commonest(slices.DeleteFunc(extensions[i], others), withoutDot)
		column.extension = cmp.Or(usual, usualExtensions[column.kind], "bin")
	}
	return nil
}

var usualExtensions = map[string]string{"image": "jpg", "audio": "wav", "video": "mp4", "pdf": "pdf"}

// kindOf returns which of Hugging Face's features decodes a file of this name, or "".
func kindOf(name string) string {
	kind, format, _ := strings.Cut(mediatype.OfName(name), "/")
	switch {
	case format == "pdf":
		return format
	case format == "svg+xml", usualExtensions[kind] == "":
		return ""
	}
	return kind
}

func commonest(items []string, class func(string) string) (best string) {
	counts := map[string]int{}
	for _, item := range items {
		counts[class(item)]++
	}
	for _, candidate := range slices.Sorted(maps.Keys(counts)) {
		if counts[candidate] > counts[best] {
			best = candidate
		}
	}
	return best
}
