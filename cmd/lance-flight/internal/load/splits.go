package load

import "regexp"

// splitWords holds the words by which Hugging Face knows each split. In a name, one stands between digits or marks.
var splitWords = []struct {
	split string
	word  *regexp.Regexp
}{
	{"train", splitWord("train|training")},
	{"validation", splitWord("validation|valid|dev|val")},
	{"test", splitWord("test|testing|eval|evaluation")},
}

func splitWord(words string) *regexp.Regexp {
	return regexp.MustCompile(`(^|[-._ 0-9])(` + words + `)($|[-._ 0-9])`)
}

// splitNamed returns the split that the name of a file or a folder stands for, or "".
func splitNamed(name string) string {
	for _, s := range splitWords {
		if s.word.MatchString(name) {
			return s.split
		}
	}
	return ""
}
