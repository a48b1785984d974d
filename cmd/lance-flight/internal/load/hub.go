package load

import (
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// hubDescriptions are the files with which Hugging Face describes a dataset.
var hubDescriptions = []string{
	"README.md", "config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json",
}

// hubSplits maps the tables of a folder to their splits as the datasets library does: by the dataset card, or else by
// the names of shards, of folders or of files. Where it maps any, the others are no part of the dataset.
func hubSplits(folder string, names []string) (map[string]string, error) {
	config, err := defaultConfig(folder)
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
