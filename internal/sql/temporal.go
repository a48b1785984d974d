package sql

import (
	"errors"
	"math"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

const day = 24 * time.Hour

var errTimeOverflow = errors.New("the time is out of range")

func unitOf(t arrow.DataType) arrow.TimeUnit { return t.(arrow.TemporalWithUnit).TimeUnit() }

func zoneOf(t arrow.DataType) string {
	if timestamp, ok := t.(*arrow.TimestampType); ok {
		return timestamp.TimeZone
	}
	return ""
}

// tickOf is the time that one step of a temporal type stands for.
func tickOf(t arrow.DataType) time.Duration {
	switch t.ID() {
	case arrow.DATE32:
		return day
	case arrow.DATE64:
		return time.Millisecond
	default:
		return unitOf(t).Multiplier()
	}
}

// retick counts a time in other steps. It truncates toward zero, as Lance does. A time too far away for the new steps
// becomes the farthest there is, so that it still compares correctly.
func retick(ticks int64, from, to time.Duration) int64 {
	if from <= to {
		return ticks / int64(to/from)
	}
	switch factor := int64(from / to); {
	case ticks > math.MaxInt64/factor:
		return math.MaxInt64
	case ticks < math.MinInt64/factor:
		return math.MinInt64
	default:
		return ticks * factor
	}
}

func floorDivide(x, y int64) int64 {
	if x%y < 0 {
		return x/y - 1
	}
	return x / y
}

func timeAt(ticks int64, tick time.Duration) time.Time {
	if tick >= time.Second {
		return time.Unix(retick(ticks, tick, time.Second), 0).UTC()
	}
	perSecond := int64(time.Second / tick)
	return time.Unix(ticks/perSecond, ticks%perSecond*int64(tick)).UTC()
}

func ticksAt(t time.Time, tick time.Duration) int64 {
	whole, fraction := retick(t.Unix(), time.Second, tick), int64(t.Nanosecond())/int64(tick)
	return min(whole, math.MaxInt64-fraction) + fraction
}

// dateAt is the day that a time falls on in its own zone.
func dateAt(t time.Time) int64 {
	_, offset := t.Zone()
	return floorDivide(t.Unix()+int64(offset), int64(day/time.Second))
}

// zoned makes an operation that needs a type's time zone, which fails only when used if the zone is unknown.
func zoned(t arrow.DataType, build func(zone *time.Location) operation) operation {
	zone, err := loadZone(zoneOf(t))
	if err != nil {
		return func(*frame, []arrow.Array) (arrow.Array, error) { return nil, rowError{err} }
	}
	return build(zone)
}

func toTemporal(from, to arrow.DataType) operation {
	each := func(convert func(ticks int64) int64) operation {
		return unary(to, intsOf, func(ticks int64) (int64, error) { return convert(ticks), nil })
	}
	source, target := familyOf(from), familyOf(to)
	if source == familyInteger {
		return unary(to, intsOf, func(ticks int64) (int64, error) {
			if !fitsInteger(ticks, from, to) {
				return 0, errTimeOverflow
			}
			return ticks, nil
		})
	}
	if source != target && (!source.isInstant() || !target.isInstant()) {
		return nil
	}
	fromTick, toTick := tickOf(from), tickOf(to)
	switch {
	case target == familyDate:
		return zoned(from, func(zone *time.Location) operation {
			return each(func(ticks int64) int64 { return dateAt(timeAt(ticks, fromTick).In(zone)) })
		})
	case source == familyTimestamp && zoneOf(from) == "" && zoneOf(to) != "" && zoneOf(to) != "UTC":
		return zoned(to, func(zone *time.Location) operation {
			return each(func(ticks int64) int64 { return ticksAt(inZone(timeAt(ticks, fromTick), zone), toTick) })
		})
	}
	return each(func(ticks int64) int64 { return retick(ticks, fromTick, toTick) })
}

func stringToTemporal(to arrow.DataType) operation {
	switch familyOf(to) {
	case familyTime:
		return unary(to, textsOf, parseClock)
	case familyDuration:
		return unary(to, textsOf, func(text string) (int64, error) { return parseInterval(text, unitOf(to)) })
	default:
		return zoned(to, func(zone *time.Location) operation {
			return unary(to, textsOf, func(text string) (int64, error) {
				written, err := parseMoment(text)
				switch {
				case err != nil:
					return 0, err
				case familyOf(to) == familyDate:
					return dateAt(written.time.UTC()), nil
				case written.hasZone:
					return ticksAt(written.time, tickOf(to)), nil
				}
				return ticksAt(inZone(written.time, zone), tickOf(to)), nil
			})
		})
	}
}

func temporalToString(from, to arrow.DataType) operation {
	if familyOf(from) == familyDuration {
		return nil
	}
	return zoned(from, func(zone *time.Location) operation {
		return unary(to, intsOf, func(ticks int64) (string, error) {
			t := timeAt(ticks, tickOf(from)).In(zone)
			clock := time.TimeOnly + fractionLayout(t.Nanosecond())
			switch {
			case familyOf(from) == familyDate:
				return t.Format(time.DateOnly), nil
			case familyOf(from) == familyTime:
				return t.Format(clock), nil
			case zoneOf(from) == "":
				return t.Format(time.DateOnly + "T" + clock), nil
			}
			return t.Format(time.DateOnly + "T" + clock + "Z07:00"), nil
		})
	})
}

// fractionLayout shows 0, 3, 6 or 9 digits: the fewest that lose nothing.
func fractionLayout(nanoseconds int) string {
	switch {
	case nanoseconds == 0:
		return ""
	case nanoseconds%1e6 == 0:
		return ".000"
	case nanoseconds%1e3 == 0:
		return ".000000"
	}
	return ".000000000"
}

// temporalArithmetic adds or subtracts dates, timestamps and intervals. It returns nil for any other combination.
func (b *binder) temporalArithmetic(at position, operator byte, left, right *node) *node {
	if operator == '+' && left.family() != familyDate && left.family() != familyTimestamp {
		left, right = right, left
	}
	var leftType, rightType, result arrow.DataType
	switch first, second := left.family(), right.family(); {
	case operator != '+' && operator != '-':
		return nil
	case first == familyNull && second == familyDuration:
		leftType = &arrow.TimestampType{Unit: unitOf(right.typ)}
		rightType, result = right.typ, leftType
	case first == familyDate && (second == familyInteger || second == familyNull):
		leftType, rightType, result = dateType, int64Type, dateType
	case first == familyDate && second == familyDate && operator == '-':
		leftType, rightType, result = dateType, dateType, int64Type
	case first.isInstant() && second.isInstant() && operator == '-':
		leftType = commonType(left.typ, right.typ)
		rightType, result = leftType, &arrow.DurationType{Unit: unitOf(leftType)}
	case first.isInstant() && second == familyDuration:
		leftType = commonType(left.typ, &arrow.TimestampType{Unit: unitOf(right.typ)})
		rightType, result = &arrow.DurationType{Unit: unitOf(leftType)}, leftType
	case first == familyDuration && second == familyDuration:
		leftType = commonType(left.typ, right.typ)
		rightType, result = leftType, leftType
	default:
		return nil
	}
	return b.deriveStrict(at, result, binary(result, intsOf, func(x, y int64) (int64, error) {
		if operator == '-' {
			y = -y
		}
		if sum := x + y; (sum > x) == (y > 0) && y != math.MinInt64 && fitsInteger(sum, int64Type, result) {
			return sum, nil
		}
		return 0, errTimeOverflow
	}), b.cast(left, leftType), b.cast(right, rightType))
}
