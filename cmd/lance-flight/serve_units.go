package main

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"
)

// byteSize is a flag such as 512MiB or 1.5GB.
type byteSize int64

var byteUnits = map[string]float64{
	"": 1, "b": 1,
	"k": 1 << 10, "ki": 1 << 10, "kib": 1 << 10, "kb": 1e3,
	"m": 1 << 20, "mi": 1 << 20, "mib": 1 << 20, "mb": 1e6,
	"g": 1 << 30, "gi": 1 << 30, "gib": 1 << 30, "gb": 1e9,
	"t": 1 << 40, "ti": 1 << 40, "tib": 1 << 40, "tb": 1e12,
}

func (s *byteSize) Set(text string) error {
	digits := strings.TrimRightFunc(text, unicode.IsLetter)
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	size := number * byteUnits[strings.ToLower(text[len(digits):])]
	if err != nil || math.IsNaN(size) || size < 1 || size >= math.MaxInt64 {
		return errors.New("expected a size such as 512MiB or 4GiB")
	}
	*s = byteSize(size)
	return nil
}

func (s *byteSize) String() string { return strconv.FormatInt(int64(*s), 10) }
func (*byteSize) Type() string     { return "SIZE" }

// positiveDuration is a flag for a time that would mean nothing at zero.
type positiveDuration time.Duration

func bindDuration(flags *pflag.FlagSet, target *time.Duration, name string, initial time.Duration, usage string) {
	*target = initial
	flags.Var((*positiveDuration)(target), name, usage)
}

func (d *positiveDuration) Set(text string) error {
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return errors.New("expected a time above zero, such as 90s or 72h")
	}
	*d = positiveDuration(duration)
	return nil
}

func (d *positiveDuration) String() string { return time.Duration(*d).String() }
func (*positiveDuration) Type() string     { return "DURATION" }
