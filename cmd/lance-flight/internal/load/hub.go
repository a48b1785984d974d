package load

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// hubDescriptions are the files with which Hugging Face describes a dataset.
var hubDescriptions = []string{
	"README.md", "config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json",
}

// hubSplits maps the tables of a folder to their splits as the datasets library does: by the dataset card, or else by
// the names of shards, of folders or of files. Where it maps any, the others are no part of the dataset.
func hubSplits(folder string, names []string) (map[string]string, error) {
	config, err := readCard(folder)
	if err != nil {
		return nil, err
	}
	if config != nil && !config.DataFiles.IsZero() {
		return config.splits(names)
	}
	if config != nil && config.DataDir != "" {
		outside := func(name string) bool { return !strings.HasPrefix(name, path.Clean(config.DataDir)+"/") }
		names = slices.DeleteFunc(slices.Clone(names), outside)
	}
	elsewhere := func(name string) bool { return path.Dir(name) != "data" && path.Dir(name) != "." }
	if splits := shardSplits(slices.DeleteFunc(slices.Clone(names), elsewhere)); len(splits) > 0 {
		return splits, nil
	}
	byFolder := func(name string) string { return splitNamed(strings.ReplaceAll(path.Dir(name), "/", " ")) }
	byFile := func(name string) string { return splitNamed(path.Base(name)) }
	rules := []func(string) string{byFolder, byFile}
	if config != nil {
		rules = append(rules, func(string) string { return "train" })
	}
	for _, rule := range rules {
		if splits := splitsBy(names, rule); len(splits) > 0 {
			return splits, nil
		}
	}
	return nil, nil
}

func splitsBy(names []string, rule func(name string) string) map[string]string {
	splits := map[string]string{}
	for _, name := range names {
		if split := rule(name); split != "" {
			splits[name] = split
		}
	}
	return splits
}

var shardName = regexp.MustCompile(`^(\w+(?:\.\w+)*)-\d{5}-of-\d{5}.*\.`)

// shardSplits reads names such as data/train-00000-of-00002.parquet. Other tools number their parts alike, so a file
// must be in a folder called data, or the name of a split must be among them.
func shardSplits(paths []string) map[string]string {
	var sure bool
	splits := splitsBy(paths, func(file string) string {
		parts := shardName.FindStringSubmatch(filepath.Base(file))
		if parts == nil {
			return ""
		}
		sure = sure || splitNamed(parts[1]) != "" || filepath.Base(filepath.Dir(file)) == "data"
		return parts[1]
	})
	if !sure {
		return nil
	}
	return splits
}

// hubConfig is one of the datasets that a card describes.
type hubConfig struct {
	Name      string    `yaml:"config_name"`
	Default   bool      `yaml:"default"`
	DataDir   string    `yaml:"data_dir"`
	DataFiles yaml.Node `yaml:"data_files"`
}

// readCard returns the configuration that a folder's README.md has by default, or nil if it has none.
func readCard(folder string) (*hubConfig, error) {
	text, err := os.ReadFile(filepath.Join(folder, "README.md"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	rest, hasHeader := strings.CutPrefix(strings.TrimLeft(string(text), "\ufeff \r\n"), "---")
	if err != nil || !hasHeader {
		return nil, err
	}
	header, _, _ := strings.Cut(rest, "\n---")
	var card struct{ Configs []*hubConfig }
	if err := yaml.Unmarshal([]byte(header), &card); err != nil {
		return nil, fmt.Errorf("README.md: %w; name the tables instead of their folder", err)
	}
	var names []string
	for _, config := range slices.DeleteFunc(card.Configs, func(c *hubConfig) bool { return c == nil }) {
		if config.Default || config.Name == "default" || len(card.Configs) == 1 {
			return config, nil
		}
		names = append(names, config.Name)
	}
	if len(names) > 0 {
		return nil, fmt.Errorf("README.md has the configurations %q, which are different datasets; "+
			"name the folder or the files of one", names)
	}
	return nil, nil
}

// patterns is one glob or several.
type patterns []string

// UnmarshalYAML takes a string or a list.
func (p *patterns) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*p = patterns{node.Value}
		return nil
	}
	return node.Decode((*[]string)(p))
}

func (c *hubConfig) splits(names []string) (map[string]string, error) {
	type split struct {
		Split string
		Path  patterns
	}
	listed := []split{{Split: "train"}}
	if c.DataFiles.Decode(&listed[0].Path) != nil {
		if err := c.DataFiles.Decode(&listed); err != nil {
			return nil, fmt.Errorf("README.md: data_files: %w; name the tables instead of their folder", err)
		}
	}
	splits := map[string]string{}
	for _, s := range listed {
		for _, pattern := range s.Path {
			for _, name := range names {
				if matchGlob(strings.Split(path.Join(c.DataDir, pattern), "/"), strings.Split(name, "/")) {
					splits[name] = cmp.Or(splits[name], s.Split)
				}
			}
		}
	}
	if len(splits) == 0 {
		return nil, errors.New("the data_files of README.md are none of its tables; name them instead of their folder")
	}
	return splits, nil
}

// matchGlob matches the parts of a path, of which ** stands for any number.
func matchGlob(pattern, name []string) bool {
	if len(pattern) == 0 || len(name) == 0 {
		return len(pattern) == len(name)
	}
	if pattern[0] == "**" {
		return matchGlob(pattern[1:], name) || matchGlob(pattern[1:], name[1:]) || matchGlob(pattern, name[1:])
	}
	matches, _ := path.Match(pattern[0], name[0])
	return matches && matchGlob(pattern[1:], name[1:])
}
