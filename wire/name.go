package wire

import (
	"fmt"
	"strings"
	"unicode"
)

// maxPartBytes leaves room for ".lance" within the 255 bytes that file systems give a name.
const maxPartBytes = 249

// CheckDatasetName refuses a name that could not be, or could lead out of, a folder under the root.
func CheckDatasetName(name string) error {
	if name == "" {
		return Errorf(BadRequest, `"dataset" is required`)
	}
	if len(name) > MaxNameBytes {
		return Errorf(BadRequest, "dataset name %s is longer than %d bytes", quote(name), MaxNameBytes)
	}
	for part := range strings.SplitSeq(name, "/") {
		if fault := partFault(part); fault != "" {
			return Errorf(BadRequest, "dataset name %s: a part %s", quote(name), fault)
		}
	}
	return nil
}

func partFault(part string) string {
	switch {
	case part == "":
		return "cannot be empty"
	case len(part) > maxPartBytes:
		return fmt.Sprintf("cannot be longer than %d bytes", maxPartBytes)
	case strings.HasSuffix(part, ".lance"):
		return `cannot end in ".lance"; the server adds that`
	case strings.HasSuffix(part, " "):
		return "cannot end in a space"
	}
	for i, r := range part {
		switch {
		case unicode.IsLetter(r) || unicode.IsDigit(r):
		case i == 0:
			return "must start with a letter or digit"
		case unicode.IsMark(r): // Many scripts write their vowels and accents as marks.
		case !strings.ContainsRune("._- ", r):
			return fmt.Sprintf("cannot hold %q", r)
		}
	}
	return ""
}
