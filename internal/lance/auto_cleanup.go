package lance

import (
	"encoding/json"
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lance-flight/lance-flight/wire"
)

const autoCleanupPrefix = "lance.auto_cleanup."

// Forever is an age that no version reaches.
const Forever = time.Duration(math.MaxInt64)

// AutoCleanup is what a table's config says about its old versions. A zero limit is none.
type AutoCleanup struct {
	// Enabled is set by an interval. Lance then cleans up as it commits a version that is a multiple of it.
	Enabled  bool
	Interval uint64
	// A version goes only if it is that old, and is not among that many newest.
	OlderThan      time.Duration
	RetainVersions uint64

	DeletesPerSecond, DeletesAtOnce uint64
}

// AutoCleanup reads the settings as Lance does. Of rules that thin out old versions, it takes only the age at which
// none is left.
func (m *Manifest) AutoCleanup() (AutoCleanup, error) {
	var settings AutoCleanup
	var errs []error
	read := func(key string, parse func(string) error) (found bool) {
		key = autoCleanupPrefix + key
		text, found := m.Config[key]
		if found && parse(text) != nil {
			errs = append(errs, wire.Errorf(wire.BadRequest, "the table's %s cannot be %.80q", key, text))
		}
		return found
	}
	settings.Enabled = read("interval", into(&settings.Interval, parseNumber))
	read("older_than", into(&settings.OlderThan, parseAge))
	read("retain_versions", into(&settings.RetainVersions, parsePositive))
	read("delete_rate_limit", into(&settings.DeletesPerSecond, parseNumber))
	read("delete_concurrency", into(&settings.DeletesAtOnce, parsePositive))
	if read("policy_interval", into(&settings.Interval, parseNumber)) {
		settings.Enabled = true
		settings.OlderThan = Forever
	}
	read("policy", into(&settings.OlderThan, parseExpiry))
	return settings, errors.Join(errs...)
}

func into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*target, err = parse(text)
		return err
	}
}

func parseNumber(text string) (uint64, error) { return strconv.ParseUint(text, 10, 64) }

func parsePositive(text string) (uint64, error) {
	count, err := parseNumber(text)
	if count == 0 {
		return 0, strconv.ErrRange
	}
	return count, err
}

// parseExpiry returns the age of a policy's rule that removes all versions.
func parseExpiry(text string) (time.Duration, error) {
	var policy struct {
		Rules []struct {
			Type      string `json:"type"`
			OlderThan string `json:"older_than"`
		} `json:"rules"`
	}
	err := json.Unmarshal([]byte(text), &policy)
	for _, rule := range policy.Rules {
		if err == nil && rule.Type == "remove_all" {
			return parseAge(rule.OlderThan)
		}
	}
	return Forever, err
}

const day = 24 * time.Hour

var (
	ageTerm  = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*(\pL+)\s*`)
	ageUnits = map[time.Duration][]string{
		time.Nanosecond:  {"ns", "nsec", "nanos"},
		time.Microsecond: {"us", "µs", "usec"},
		time.Millisecond: {"ms", "msec", "millis"},
		time.Second:      {"s", "sec", "secs", "second", "seconds"},
		time.Minute:      {"m", "min", "mins", "minute", "minutes"},
		time.Hour:        {"h", "hr", "hrs", "hour", "hours"},
		day:              {"d", "day", "days"},
		7 * day:          {"w", "wk", "wks", "week", "weeks"},
		3044 * day / 100: {"M", "month", "months"},
		365*day + day/4:  {"y", "yr", "yrs", "year", "years"},
	}
)

// parseAge reads a sum such as "14days" or "1h 30m".
func parseAge(text string) (time.Duration, error) {
	rest, sum := strings.TrimSpace(text), 0.0
	if rest == "0" {
		return 0, nil
	}
	for {
		term := ageTerm.FindStringSubmatch(rest)
		if term == nil || unitOf(term[2]) == 0 {
			return 0, strconv.ErrSyntax
		}
		count, _ := strconv.ParseFloat(term[1], 64) // One out of range is infinite.
		sum += count * float64(unitOf(term[2]))
		rest = rest[len(term[0]):]
		switch {
		case rest != "":
		case sum >= float64(Forever):
			return Forever, nil
		default:
			return time.Duration(sum), nil
		}
	}
}

func unitOf(name string) time.Duration {
	for unit, names := range ageUnits {
		if slices.Contains(names, name) {
			return unit
		}
	}
	return 0
}
