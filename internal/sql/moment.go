package sql

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a column's time zone must resolve in a container with no zone files

	"github.com/apache/arrow-go/v18/arrow"
)

const clockPattern = `(\d\d):(\d\d)(?::(\d\d)(?:\.(\d+))?)?`

var (
	momentSyntax = regexp.MustCompile(`^(?:(\d{4})-(\d\d?)-(\d\d?)|(\d{4})(\d\d)(\d\d))(?:[Tt ]` + clockPattern + ` *(\S*))?$`)
	clockSyntax  = regexp.MustCompile(`^` + clockPattern + `$`)
	offsetSyntax = regexp.MustCompile(`^([+-])([01]\d|2[0-3])(?::?([0-5]\d))?$`)
	zoneSyntax   = regexp.MustCompile(`^[A-Z][A-Za-z0-9_+-]*(?:/[A-Za-z0-9_+-]+){0,2}$`)
)

// moment is a date or a timestamp as written. Without a zone, time holds the clock's reading as if in UTC.
type moment struct {
	time    time.Time
	hasZone bool
}

func parseMoment(text string) (moment, error) {
	invalid := func() (moment, error) {
		return moment{}, fmt.Errorf("%s is not a date or timestamp, such as '2024-01-31' or '2024-01-31 09:30:00'", quote(text))
	}
	parts := momentSyntax.FindStringSubmatch(trimBlanks(text))
	if parts == nil {
		return invalid()
	}
	year, month, day := atoi(parts[1]+parts[4]), time.Month(atoi(parts[2]+parts[5])), atoi(parts[3]+parts[6])
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	clock, ok := clockOf(parts[7:11])
	if !ok || date.Month() != month || date.Day() != day {
		return invalid()
	}
	written := moment{date.Add(clock), parts[11] != ""}
	if written.hasZone {
		zone, err := loadZone(parts[11])
		if err != nil {
			return moment{}, err
		}
		written.time = inZone(written.time, zone)
	}
	return written, nil
}

// exactType is the coarsest type that loses nothing of the moment.
func (m moment) exactType() arrow.DataType {
	exact := &arrow.TimestampType{Unit: arrow.Second}
	for m.time.Nanosecond()%int(exact.Unit.Multiplier()) != 0 {
		exact.Unit++
	}
	if m.hasZone {
		exact.TimeZone = "UTC"
	}
	return exact
}

func atoi(digits string) int {
	value, _ := strconv.Atoi(digits) // the patterns admit only digits, and none means 0
	return value
}

// clockOf reads the hours, minutes, seconds and fraction that clockPattern matched.
func clockOf(parts []string) (time.Duration, bool) {
	hours, minutes, seconds := atoi(parts[0]), atoi(parts[1]), atoi(parts[2])
	nanoseconds := atoi((parts[3] + "000000000")[:9])
	clock := time.Duration(hours*3600+minutes*60+seconds)*time.Second + time.Duration(nanoseconds)
	return clock, hours < 24 && minutes < 60 && seconds < 60
}

func parseClock(text string) (int64, error) {
	if parts := clockSyntax.FindStringSubmatch(trimBlanks(text)); parts != nil {
		if clock, ok := clockOf(parts[1:]); ok {
			return int64(clock), nil
		}
	}
	return 0, fmt.Errorf("%s is not a time, such as '09:30:00'", quote(text))
}

func loadZone(name string) (*time.Location, error) {
	if name == "" || strings.EqualFold(name, "Z") || strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if parts := offsetSyntax.FindStringSubmatch(name); parts != nil {
		return time.FixedZone(name, atoi(parts[1]+"1")*(atoi(parts[2])*3600+atoi(parts[3])*60)), nil
	}
	if zoneSyntax.MatchString(name) && name != "Local" {
		if zone, err := time.LoadLocation(name); err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("unknown time zone %s", quote(name))
}

// inZone is the instant at which clocks in a zone show a reading.
func inZone(reading time.Time, zone *time.Location) time.Time {
	year, month, day := reading.Date()
	hour, minute, second := reading.Clock()
	return time.Date(year, month, day, hour, minute, second, reading.Nanosecond(), zone)
}

var intervalUnits = map[string]time.Duration{
	"microsecond": time.Microsecond, "millisecond": time.Millisecond, "second": time.Second,
	"minute": time.Minute, "hour": time.Hour, "day": 24 * time.Hour, "week": 7 * 24 * time.Hour,
}

// parseInterval reads amounts of fixed length, such as "1 day 12 hours", as a count of a unit.
func parseInterval(text string, unit arrow.TimeUnit) (int64, error) {
	words := strings.Fields(strings.ToLower(text))
	valid, total := len(words) > 0 && len(words)%2 == 0, 0.0
	for ; valid && len(words) > 0; words = words[2:] {
		amount, err := parseFloat(words[0])
		length, known := intervalUnits[strings.TrimSuffix(words[1], "s")]
		valid = err == nil && known
		total += amount * float64(length) / float64(unit.Multiplier())
	}
	if !valid {
		return 0, fmt.Errorf("%s is not an interval in microseconds to weeks, such as '90 minutes'", quote(text))
	}
	return floatToInteger(math.Round(total), int64Type)
}
