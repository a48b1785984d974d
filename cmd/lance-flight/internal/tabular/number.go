package tabular

import (
	"regexp"
	"strconv"
	"strings"
)

var numberForms = map[rune]*regexp.Regexp{'.': numberForm(".", ","), ',': numberForm(",", ".")}

// numberForm matches the ways that people write a number: its sign, its whole part with any marks between thousands,
// its fraction and its exponent.
func numberForm(decimal, thousands string) *regexp.Regexp {
	whole := `\d*|[1-9]\d{0,2}(?:[` + thousands + `'’ \x{a0}\x{202f}]\d{3})+`
	return regexp.MustCompile(`^([-+−]?)(` + whole + `)(?:[` + decimal + `](\d*))?([eE][-+]?\d{1,3})?$`)
}

// number is one reading of some text.
type number struct {
	sign, whole, fraction, exponent string
	grouped                         bool
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func readNumber(text string, decimal rune) (number, bool) {
	text = strings.TrimSpace(text)
	other := strings.IndexFunc(text, func(r rune) bool { return !isDigit(r) })
	if other < 0 {
		return number{whole: text}, text != ""
	}
	if other == 0 && !strings.ContainsAny(text[:1], "-+.,") && !strings.HasPrefix(text, "−") {
		return number{}, false
	}
	parts := numberForms[decimal].FindStringSubmatch(text)
	if parts == nil || parts[2]+parts[3] == "" {
		return number{}, false
	}
	whole := strings.Map(func(r rune) rune {
		if isDigit(r) {
			return r
		}
		return -1
	}, parts[2])
	sign := strings.Replace(parts[1], "−", "-", 1)
	return number{sign: sign, whole: whole, fraction: parts[3], exponent: parts[4], grouped: whole != parts[2]}, true
}

// String spells the number as Go reads it.
func (n number) String() string {
	text := strings.TrimPrefix(n.sign, "+") + n.whole
	if n.fraction != "" {
		text += "." + n.fraction
	}
	return text + n.exponent
}

// mayBeCode reports whether reading the text as this number could lose something: it may be an id such as 007, a
// telephone number or the start of a hash.
func (n number) mayBeCode(text string) bool {
	switch {
	case len(n.whole) > 1 && n.whole[0] == '0', strings.HasSuffix(text, "."):
		return true
	case n.fraction != "":
		return false
	}
	unsignedExponent := n.exponent != "" && !strings.ContainsAny(n.exponent, "+-")
	return n.sign == "+" || unsignedExponent || (n.grouped && strings.Contains(strings.TrimSpace(text), " "))
}

// isMissing reports whether a cell says that it has no value. That holds only where the column is not text.
func isMissing(text string) bool {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", `\n`:
		return true
	}
	return false
}

func isInfinity(text string) bool {
	text = strings.TrimLeft(strings.TrimSpace(text), "+-")
	return strings.EqualFold(text, "inf") || strings.EqualFold(text, "infinity")
}

// isPlainInteger reports whether text is just how an integer is printed.
func isPlainInteger(text string) bool {
	value, err := strconv.ParseInt(text, 10, 64)
	return err == nil && strconv.FormatInt(value, 10) == text
}
