package commit

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
)

// A put that commits without a name leaves no records. The name that it is given afterwards is its receipt instead: it
// says which snapshot holds the rows, so that nobody who quotes it is told that they were never committed.
var givenName = regexp.MustCompile(`^v([1-9][0-9]{0,17})-([0-9a-f]{16})-[0-9a-f]{20}$`)

func nameAfterCommit(s *staged, made *Snapshot) string {
	return fmt.Sprintf("v%d-%s-%s", made.version(), made.ID, s.ID)
}

// versionInName returns the version of this dataset that a name from nameAfterCommit stands for, or zero.
func (l *Log) versionInName(ctx context.Context, name string) (uint64, error) {
	parts := givenName.FindStringSubmatch(name)
	if parts == nil {
		return 0, nil
	}
	version, _ := strconv.ParseUint(parts[1], 10, 64) // The pattern allows no other text.
	head, err := l.head(ctx)
	if err != nil {
		return 0, err
	}
	if ours, err := l.mayHaveHeld(ctx, head, origin{version, parts[2]}); err != nil || !ours {
		return 0, err
	}
	return version, nil
}

// refuseGivenNames refuses a request that would commit an unnamed put again.
func (l *Log) refuseGivenNames(ctx context.Context, names ...string) error {
	for _, name := range names {
		if version, err := l.versionInName(ctx, name); err != nil {
			return err
		} else if version > 0 {
			return l.conflict(`upload %q was committed in version %d, by a put that had no "upload" and so cannot be repeated`, name, version)
		}
	}
	return nil
}
