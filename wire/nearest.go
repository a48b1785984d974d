package wire

import (
	"fmt"
	"strings"
)

// nearest returns the known name that is closest to a misspelt one, or "" if none is known.
func nearest(name string, known []string) string {
	best, bestShare, wanted := "", 2.0, comparedRunes(name)
	for _, candidate := range known {
		runes := comparedRunes(candidate)
		if share := float64(editDistance(wanted, runes)) / float64(len(wanted)+len(runes)+1); share < bestShare {
			best, bestShare = candidate, share
		}
	}
	return best
}

// Hint returns a suffix for a message about an unknown name, such as `; did you mean "label"?`.
func Hint(name string, known []string) string {
	if len(known) == 0 {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", nearest(name, known))
}

// comparedRunes bounds the quadratic comparison, whatever the length of the name.
func comparedRunes(name string) []rune {
	return []rune(strings.ToLower(name[:min(len(name), 96)]))
}

// editDistance makes a substitution cost as much as a deletion and an insertion, so that a shared stem counts for more
// than a similar length.
func editDistance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			cost := min(row[j], row[j+1]) + 1
			if a[i] == b[j] {
				cost = diagonal
			}
			diagonal, row[j+1] = row[j+1], cost
		}
	}
	return row[len(b)]
}
