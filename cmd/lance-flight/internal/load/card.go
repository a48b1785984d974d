package load

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// hubConfig is one of the datasets that a card describes.
type hubConfig struct {
	Name      string    `yaml:"config_name"`
	Default   bool      `yaml:"default"`
	DataDir   string    `yaml:"data_dir"`
	DataFiles yaml.Node `yaml:"data_files"`
}

// card is the header of a dataset's README.md.
type card struct {
	Configs []*hubConfig
	// Info is a cardInfo, or a list with one for each configuration.
	Info yaml.Node `yaml:"dataset_info"`
}

type cardInfo struct {
	Config   string `yaml:"config_name"`
	Features []struct {
		Name  string
		Dtype struct {
			ClassLabel struct{ Names yaml.Node } `yaml:"class_label"`
		}
	}
}

// readCard returns an empty card for a folder without one.
func readCard(folder string) (c card, err error) {
	text, err := os.ReadFile(filepath.Join(folder, "README.md"))
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	rest, hasHeader := strings.CutPrefix(strings.TrimLeft(string(text), "\ufeff \r\n"), "---")
	if err != nil || !hasHeader {
		return c, err
	}
	header, _, _ := strings.Cut(rest, "\n---")
	if err := yaml.Unmarshal([]byte(header), &c); err != nil {
		return c, fmt.Errorf("README.md: %w; name the tables instead of their folder", err)
	}
	return c, nil
}

// cardClasses returns the class names that a folder's card gives the columns of its default configuration. What is
// not a class label does not decode, and is no fault here.
func cardClasses(folder string) map[string][]string {
	c, _ := readCard(folder)
	infos := make([]cardInfo, 1)
	if c.Info.Kind == yaml.SequenceNode {
		_ = c.Info.Decode(&infos)
	} else {
		_ = c.Info.Decode(&infos[0])
	}
	config, _ := defaultConfig(folder)
	classes := map[string][]string{}
	for _, info := range infos {
		if len(infos) > 1 && (config == nil || info.Config != config.Name) {
			continue
		}
		for _, feature := range info.Features {
			classes[feature.Name] = classNames(&feature.Dtype.ClassLabel.Names)
		}
	}
	return classes
}

// classNames reads a list, or a mapping from the numbers.
func classNames(node *yaml.Node) (names []string) {
	var numbered map[string]string
	if node.Decode(&numbered) != nil {
		_ = node.Decode(&names)
	}
	for number := range len(numbered) {
		names = append(names, numbered[strconv.Itoa(number)])
	}
	return names
}

// defaultConfig returns the configuration that a folder's card has by default, or nil if it has none.
func defaultConfig(folder string) (*hubConfig, error) {
	card, err := readCard(folder)
	if err != nil {
		return nil, err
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
