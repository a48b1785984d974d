package convert

import (
	"encoding/binary"
	"strings"
	"time"
	_ "time/tzdata" // names of one zone must compare equal on a machine without a zone database too

	"github.com/apache/arrow-go/v18/arrow"
)

// castTimestamp changes the unit, and never drops digits.
func castTimestamp(from, to *arrow.TimestampType) cast {
	if !sameZone(from.TimeZone, to.TimeZone) {
		return nil
	}
	have, want := int64(from.Unit.Multiplier()), int64(to.Unit.Multiplier())
	up, down := max(have/want, 1), max(want/have, 1)
	return func(in, out []byte) bool {
		ticks := int64(binary.LittleEndian.Uint64(in))
		scaled := ticks * up / down
		binary.LittleEndian.PutUint64(out, uint64(scaled))
		return scaled*down/up == ticks
	}
}

// sameZone reports whether two names have always meant, and will mean, the same offset from UTC. No zone at all is a
// local time, which differs from every zone.
func sameZone(a, b string) bool {
	if a == b {
		return true
	}
	first, second := loadZone(a), loadZone(b)
	if first == nil || second == nil {
		return false
	}
	for at := time.Date(1970, 1, 1, 0, 0, 0, 0, time.UTC); at.Year() < 2060; {
		_, firstOffset := at.In(first).Zone()
		_, secondOffset := at.In(second).Zone()
		if firstOffset != secondOffset {
			return false
		}
		next := at.AddDate(1, 0, 0)
		for _, zone := range []*time.Location{first, second} {
			if _, end := at.In(zone).ZoneBounds(); end.After(at) && end.Before(next) {
				next = end
			}
		}
		at = next
	}
	return true
}

func loadZone(name string) *time.Location {
	if name == "" || name == "Local" {
		return nil
	}
	if strings.EqualFold(name, "UTC") {
		return time.UTC
	}
	for _, layout := range []string{"Z07:00", "Z0700", "Z07"} {
		if parsed, err := time.Parse(layout, name); err == nil {
			_, offset := parsed.Zone()
			return time.FixedZone(name, offset)
		}
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil
	}
	return zone
}
