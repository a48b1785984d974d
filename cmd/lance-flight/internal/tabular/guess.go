package tabular

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/wire"
)

// sighting is a value with its line, and its file if that is not the column's first. The zero value is none.
type sighting struct {
	line       int
	text, file string
}

func (s *sighting) first(line int, text string) {
	if s.line == 0 {
		*s = sighting{line: line, text: strings.Clone(text)}
	}
}

func (s *sighting) absorb(other sighting, file string) {
	if s.line == 0 && other.line > 0 {
		*s = other
		s.file = file
	}
}

func (s *sighting) keptAsText(cause string) string {
	place := fmt.Sprint("line ", s.line)
	if s.file != "" {
		place += " of " + s.file
	}
	return fmt.Sprintf("it is kept as text, because %s on %s %s", excerpt(s.text), place, cause)
}

// reading is how a column fares as numbers with one decimal mark.
type reading struct {
	// misfit is the first value that is no number. code is the first that is one, but would lose something by it.
	misfit, code sighting
	numbers      int
	// fractions says that some are written as floats, and nonIntegers that not all of those are like 1.0.
	fractions, nonIntegers bool
	// inexact says that a float would round some.
	inexact bool
}

func (r *reading) observe(line int, text string, decimal rune) (number, bool) {
	n, ok := readNumber(text, decimal)
	switch {
	case !ok && isInfinity(text):
		r.fractions, r.nonIntegers = true, true
		return n, false
	case !ok:
		r.misfit.first(line, text)
		return n, false
	case n.mayBeCode(text):
		r.code.first(line, text)
	case n.fraction != "" || n.exponent != "":
		r.fractions = true
		r.nonIntegers = r.nonIntegers || n.exponent != "" || strings.Trim(n.fraction, "0") != "" || len(n.whole) > 18
	case len(n.whole) > 15:
		r.inexact = true
		if _, err := strconv.ParseInt(n.String(), 10, 64); err != nil {
			r.code.first(line, text)
		}
	}
	r.numbers++
	return n, true
}

func (r *reading) absorb(other *reading, file string) {
	r.misfit.absorb(other.misfit, file)
	r.code.absorb(other.code, file)
	r.numbers += other.numbers
	r.fractions = r.fractions || other.fractions
	r.nonIntegers = r.nonIntegers || other.nonIntegers
	r.inexact = r.inexact || other.inexact
}

func (r *reading) fits() bool { return r.misfit.line == 0 && r.numbers > 0 }

// guess gathers what the values of one column have in common.
type guess struct {
	// scalars counts the values that are neither missing nor nested. Some are booleans, and some are JSON strings.
	scalars, booleans, strings int
	point, comma               reading
	// twofold is the first value that is a different number with each mark, such as 1,234.
	twofold sighting
	// spaced is the first cell with spaces around it, and quoted the first JSON string.
	spaced, quoted sighting

	items   *guess
	keys    []string
	members map[string]*guess
	// mixed says that lists, objects and scalars share the column.
	mixed bool
}

func (g *guess) observe(line int, value any) {
	switch value := value.(type) {
	case cell:
		if text := string(value); text != strings.Trim(text, " ") {
			g.spaced.first(line, text)
		}
		if text := string(value); !isMissing(text) {
			g.observeText(line, text)
		}
	case json.Number:
		g.scalars++
		g.point.observe(line, string(value), '.')
		g.comma.misfit.first(line, string(value))
		if strings.ContainsAny(string(value), "eE") && g.point.code.text == string(value) {
			g.point.code = sighting{}
			g.point.fractions, g.point.nonIntegers = true, true
		}
	case bool:
		g.observeText(line, strconv.FormatBool(value))
	case string:
		g.scalars++
		g.strings++
		g.quoted.first(line, value)
	case []any:
		if g.items == nil {
			g.items = new(guess)
		}
		for _, item := range value {
			g.items.observe(line, item)
		}
	case object:
		g.observeObject(line, value)
	}
}

func (g *guess) observeText(line int, text string) {
	g.scalars++
	if word := strings.TrimSpace(text); strings.EqualFold(word, "true") || strings.EqualFold(word, "false") {
		g.booleans++
	}
	withPoint, pointOK := g.point.observe(line, text, '.')
	withComma, commaOK := g.comma.observe(line, text, ',')
	if pointOK && commaOK && withPoint != withComma {
		g.twofold.first(line, text)
	}
}

func (g *guess) observeObject(line int, value object) {
	if g.members == nil {
		g.members = map[string]*guess{}
	}
	for _, m := range value {
		if member := g.member(m.key); member != nil {
			member.observe(line, m.value)
		}
	}
}

// member returns nil once objects have shown ever new keys. Those are maps, which stay JSON text.
func (g *guess) member(key string) *guess {
	if g.members[key] == nil {
		if g.mixed || len(g.keys) >= wire.MaxColumns/16 {
			g.mixed = true
			return nil
		}
		g.members[key] = new(guess)
		g.keys = append(g.keys, key)
	}
	return g.members[key]
}

// absorb adds what a file showed, read with its own decimal mark, to the guess of a whole table. There, point is the
// reading that counts, and twofold a value whose mark is unknown.
func (g *guess) absorb(other *guess, decimal rune, file string) {
	g.scalars += other.scalars
	g.booleans += other.booleans
	g.strings += other.strings
	g.mixed = g.mixed || other.mixed
	g.quoted.absorb(other.quoted, file)
	if decimal == ',' {
		g.point.absorb(&other.comma, file)
	} else {
		g.point.absorb(&other.point, file)
	}
	if decimal == 0 {
		g.twofold.absorb(other.twofold, file)
	}
	if other.items != nil {
		g.items = cmp.Or(g.items, new(guess))
		g.items.absorb(other.items, '.', file)
	}
	if other.members != nil && g.members == nil {
		g.members = map[string]*guess{}
	}
	for _, key := range other.keys {
		if member := g.member(key); member != nil {
			member.absorb(other.members[key], '.', file)
		}
	}
}

// shownDecimal returns the mark that the column's fractions leave no doubt about, or 0.
func (g *guess) shownDecimal() rune {
	switch {
	case g.point.fits() && g.point.fractions && !g.comma.fits():
		return '.'
	case g.comma.fits() && g.comma.fractions && !g.point.fits():
		return ','
	}
	return 0
}

// decimal returns the mark to read the column's numbers with, given the file's. It returns 0 if that matters and
// nothing tells.
func (g *guess) decimal(file rune, integers bool) rune {
	switch {
	case g.point.fits() != g.comma.fits() && g.point.fits():
		return '.'
	case g.point.fits() != g.comma.fits():
		return ','
	case file != 0:
		return file
	case !g.point.fits() && g.comma.numbers > g.point.numbers:
		return ','
	case g.point.fits() && g.twofold.line > 0 && (integers || strings.Contains(g.twofold.text, ",")):
		return 0
	}
	return '.'
}

// kind returns the narrowest type that loses nothing of a whole table's column, and a note if that is numbers but for a
// little. The null type stands where no value tells.
func (g *guess) kind() (arrow.DataType, string) {
	text := arrow.BinaryTypes.String
	shapes := []bool{g.scalars > 0, g.items != nil, g.members != nil}
	if g.mixed || len(slices.DeleteFunc(shapes, func(seen bool) bool { return !seen })) > 1 {
		return text, "its values differ in shape, so they are kept as JSON text"
	}
	numbers := &g.point
	switch {
	case g.items != nil:
		item, note := g.items.kind()
		return arrow.ListOf(item), note
	case len(g.keys) > 0:
		fields := make([]arrow.Field, len(g.keys))
		for i, key := range g.keys {
			member, _ := g.members[key].kind()
			fields[i] = arrow.Field{Name: key, Type: member, Nullable: true}
		}
		return arrow.StructOf(fields...), ""
	case g.strings > 0 && g.strings < g.scalars:
		return text, g.quoted.keptAsText("is a string")
	case g.scalars == 0 && g.members == nil:
		return arrow.Null, ""
	case g.scalars == 0, g.strings > 0, numbers.code.line > 0, numbers.inexact && numbers.nonIntegers:
		return text, ""
	case g.booleans == g.scalars:
		return arrow.FixedWidthTypes.Boolean, ""
	case g.twofold.line > 0:
		return text, g.twofold.keptAsText("depends on the decimal mark; --decimal gives it")
	case !numbers.fits() && 2*numbers.numbers >= g.scalars:
		return text, numbers.misfit.keptAsText("is not a number")
	case !numbers.fits():
		return text, ""
	case numbers.fractions && !numbers.inexact:
		return arrow.PrimitiveTypes.Float64, ""
	}
	return arrow.PrimitiveTypes.Int64, ""
}
