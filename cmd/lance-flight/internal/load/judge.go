package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
	"github.com/lance-flight/lance-flight/internal/mediatype"
)

// pathColumnNames are the usual names of a column of paths, best first.
var pathColumnNames = []string{
	"path", "file_path", "filepath", "file_name", "filename", "file", "image_path", "audio_path", "audio_filepath",
	"video_path", "uri", "image", "audio", "video", "url",
}

func nameRank(name string) int {
	if rank := slices.Index(pathColumnNames, strings.ReplaceAll(strings.ToLower(name), " ", "_")); rank >= 0 {
		return rank
	}
	return len(pathColumnNames)
}

// pathSamples is how many values a column is judged by.
const pathSamples = 100

// verdict counts a column's first values: those that lead to an object, those that only look so, and all.
type verdict struct{ found, named, filled int }

func (v verdict) isPlain() bool { return 2*v.found > v.filled }

func (v verdict) seemsMeant() bool { return 2*(v.found+v.named) > v.filled }

func holdsListsOfText(kind arrow.DataType) bool {
	if !tabular.IsList(kind) {
		return false
	}
	item := tabular.Children(kind)[0].Type
	return tabular.IsText(item) || holdsListsOfText(item)
}

// judgeColumns judges the new lists of text, for which it reads as far as their first values, and perhaps the columns
// of text, for which it reads the first batch of a shard.
func (m *manifest) judgeColumns(ctx context.Context, texts bool) (map[string]verdict, error) {
	verdicts := map[string]verdict{}
	isOpenList := func(field arrow.Field) bool {
		return holdsListsOfText(field.Type) && m.plan.Adds(field.Name) && verdicts[field.Name].filled == 0
	}
	isOpen := func(field arrow.Field) bool {
		return isOpenList(field) || (texts && tabular.IsText(field.Type) && verdicts[field.Name].filled == 0)
	}
	for _, shard := range m.Shards {
		fields := shard.Schema.Fields()
		if !slices.ContainsFunc(fields, isOpen) {
			continue
		}
		for batch, err := range shard.Batches(ctx) {
			if err != nil {
				return nil, fmt.Errorf("%s: %w", shard.Path, err)
			}
			for i, field := range fields {
				if isOpen(field) {
					verdicts[field.Name] = judge(m.locatorOf(shard), batch.Column(i))
				}
			}
			if !slices.ContainsFunc(fields, isOpenList) {
				break
			}
		}
	}
	return verdicts, nil
}

func judge(files *locator, values arrow.Array) (v verdict) {
	if lists, ok := values.(array.ListLike); ok {
		return judge(files, lists.ListValues())
	}
	for row := 0; row < values.Len() && v.filled < pathSamples; row++ {
		text := strings.TrimSpace(tabular.TextAt(values, row))
		if text == "" {
			continue
		}
		v.filled++
		switch lower := strings.ToLower(text); {
		case strings.HasPrefix(lower, "http://"), strings.HasPrefix(lower, "https://"):
			v.named++ // More often where a file came from than where it is.
		case isURI(text):
			v.found++
		default:
			if _, _, err := files.find(text); err == nil {
				v.found++
			} else if mediatype.OfName(strings.TrimSuffix(text, `"]`)) != "" {
				v.named++
			}
		}
	}
	return v
}

var errNoPaths = errors.New("lists files or URIs; name one with --path-column, or pass --no-blobs")

// guessPathColumn returns the one column that plainly lists files. Failing that, and unless lists have brought blobs,
// it returns one that seems meant to, so that the user hears which file is missing.
func (m *manifest) guessPathColumn(verdicts map[string]verdict, hasLists bool) (string, error) {
	var plain, meant, lists []string
	for _, field := range m.Schema.Fields() {
		isUsual := nameRank(field.Name) < len(pathColumnNames)
		switch v := verdicts[field.Name]; {
		case tabular.IsText(field.Type) && v.isPlain():
			plain = append(plain, field.Name)
		case hasLists:
		case tabular.IsText(field.Type) && (v.seemsMeant() || (v.filled > 0 && isUsual)):
			meant = append(meant, field.Name)
		case v.seemsMeant():
			lists = append(lists, field.Name)
		}
	}
	candidates := plain
	if len(candidates) == 0 {
		candidates = meant
	}
	if len(candidates) == 0 {
		candidates = lists
	}
	slices.SortStableFunc(candidates, func(a, b string) int { return nameRank(a) - nameRank(b) })
	switch {
	case len(candidates) == 0:
		return "", fmt.Errorf("none of the columns %q %w", tabular.NamesOf(m.Schema.Fields()), errNoPaths)
	case len(candidates) == 1, nameRank(candidates[0]) == 0:
		return candidates[0], nil
	}
	return "", fmt.Errorf(
		"the columns %q all list files; choose one with --path-column, store each with --blob-columns %s, "+
			"or pass --no-blobs",
		candidates, strings.Join(candidates, ","))
}
