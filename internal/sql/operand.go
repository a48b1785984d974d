package sql

import (
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/wire"
)

// operand parses what an operator applies to.
func (p *parser) operand() Expr {
	first := p.current
	here := leaf{first.position}
	switch {
	case first.kind == tokenNumber:
		return &literalExpr{leaf: here, kind: literalNumber, text: p.advance().text}
	case first.kind == tokenString:
		return &literalExpr{leaf: here, kind: literalString, text: p.advance().text}
	case p.isString(first):
		p.quotedStrings++
		p.sawQuotedName = p.sawQuotedName || !p.besideColumn || p.ahead.is(".")
		return &literalExpr{leaf: here, kind: literalString, text: p.advance().text, doubleQuoted: true}
	case first.kind == tokenHex:
		return p.bytes()
	case first.kind == tokenParameter:
		return p.parameter()
	case first.kind == tokenBackquoted, first.kind == tokenDoubleQuoted:
		return p.column()
	case first.kind == tokenWord:
		return p.word()
	case first.is("-"), first.is("+"):
		return p.signed()
	case p.accept("("):
		inner := p.expression(0)
		p.expect(")")
		return inner
	case p.accept("["):
		items := p.expressions("]")
		return &listExpr{p.over(first.position, items...), items}
	}
	return p.missingOperand()
}

func (p *parser) missingOperand() Expr {
	p.expected("a column or a value")
	return &literalExpr{}
}

// word parses an operand that starts with a word. As in Lance, nearly any keyword can also name a column.
func (p *parser) word() Expr {
	word := p.current
	at := word.position
	switch {
	case p.accept("NULL"):
		return &literalExpr{leaf: leaf{at}}
	case word.is("TRUE"), word.is("FALSE"):
		return &literalExpr{leaf: leaf{at}, kind: literalBool, text: strings.ToLower(p.advance().text)}
	case p.accept("NOT"):
		operand := p.expression(bindsNot)
		return &notExpr{p.over(at, operand), operand}
	case word.is("AND"), word.is("OR"), p.statement && startsNoOperand(word):
		return p.missingOperand()
	case p.startsCase():
		return p.caseExpression()
	case word.is("ARRAY") && p.ahead.is("["):
		p.advance()
		return p.operand()
	case word.is("INTERVAL") && p.ahead.kind == tokenString:
		return p.interval()
	case p.startsTypedLiteral():
		to := p.typeName()
		if !p.isString(p.current) {
			p.expected("a value in quotes")
		}
		text := &literalExpr{leaf: leaf{at}, kind: literalString, text: p.advance().text}
		return &castExpr{branch: p.over(at, text), operand: text, to: to}
	case p.ahead.is("("):
		return p.call()
	case word.is("CURRENT_TIMESTAMP"), word.is("CURRENT_DATE"):
		return p.callOf(at, strings.ToLower(p.advance().text))
	}
	return p.column()
}

func (p *parser) signed() Expr {
	sign := p.advance()
	if sign.is("-") && p.current.kind == tokenNumber && !p.ahead.is("::") {
		return &literalExpr{leaf: leaf{sign.position}, kind: literalNumber, text: "-" + p.advance().text}
	}
	operand := p.expression(bindsProduct)
	if sign.is("+") {
		return operand
	}
	return &negateExpr{p.over(sign.position, operand), operand}
}

func (p *parser) bytes() Expr {
	digits := p.advance()
	decoded, err := hex.DecodeString(strings.Repeat("0", len(digits.text)%2) + digits.text)
	if err != nil {
		p.fail(digits.errorf("%s is not hexadecimal", digits))
	}
	return &literalExpr{leaf: leaf{digits.position}, kind: literalBytes, text: string(decoded)}
}

func (p *parser) parameter() Expr {
	mark := p.advance()
	numbered := mark.text != "?"
	number := p.parameters + 1
	if numbered {
		number, _ = strconv.Atoi(mark.text[1:]) // too many digits give the largest int
	}
	switch {
	case !p.statement:
		p.fail(mark.errorf("a filter cannot have parameters"))
	case p.parameters > 0 && numbered != p.numbered:
		p.fail(mark.errorf("parameters must be all ? or all numbered"))
	case number < 1:
		p.fail(mark.errorf("parameters are numbered from $1"))
	case number > wire.MaxColumns:
		p.fail(wire.Errorf(wire.TooLarge, "a statement has at most %d parameters", wire.MaxColumns))
	}
	p.parameters, p.numbered = max(p.parameters, number), numbered
	return &parameterExpr{leaf{mark.position}, number - 1}
}

func isName(t token) bool {
	return t.kind == tokenWord || t.kind == tokenBackquoted || t.kind == tokenDoubleQuoted
}

func (p *parser) name() Name {
	if !isName(p.current) {
		p.expected("a name")
	}
	name := p.advance()
	return Name{name.text, name.kind != tokenWord}
}

func (p *parser) column() Expr {
	p.columns++
	column := &columnExpr{leaf: leaf{p.current.position}, doubleQuoted: p.current.kind == tokenDoubleQuoted}
	column.path = []Name{p.name()}
	return p.fields(column)
}

// fields adds the dotted names that follow a column. It stops before the ".*" of a select list.
func (p *parser) fields(column *columnExpr) Expr {
	for !p.ahead.is("*") && p.accept(".") {
		column.path = append(column.path, p.name())
	}
	return column
}

func (p *parser) call() Expr {
	function := p.advance()
	at, name := function.position, strings.ToLower(function.text)
	p.advance()
	switch {
	case name == "cast", name == "try_cast":
		operand := p.expression(0)
		p.expect("AS")
		cast := &castExpr{p.over(at, operand), operand, p.typeName(), name == "try_cast"}
		p.expect(")")
		return cast
	case name == "extract":
		unit := &literalExpr{leaf: leaf{p.current.position}, kind: literalString, text: p.advance().text}
		p.expect("FROM")
		operand := p.expression(0)
		p.expect(")")
		return p.callOf(at, "date_part", unit, operand)
	case p.statement && slices.Contains(aggregates, name):
		return p.aggregate(at, name)
	}
	if _, known := functions[name]; !known {
		if p.statement {
			p.fail(unsupported(at, "the function "+quote(name)))
		}
		p.fail(at.errorf("unknown function %s%s", quote(name), wire.Hint(name, functionNames())))
	}
	arguments := p.expressions(")")
	if len(arguments) > wire.MaxFilterTerms {
		p.fail(errTooManyTerms(at))
	}
	return p.callOf(at, name, arguments...)
}

// interval parses INTERVAL '90 minutes' and INTERVAL '90' MINUTE.
func (p *parser) interval() Expr {
	at := p.advance().position
	text := &literalExpr{leaf: leaf{at}, kind: literalString, text: p.advance().text}
	if _, err := strconv.ParseFloat(text.text, 64); err == nil && p.current.kind == tokenWord {
		text.text += " " + p.advance().text
	}
	return &castExpr{branch: p.over(at, text), operand: text, to: arrow.FixedWidthTypes.Duration_us}
}

var (
	namedTypes = map[string]arrow.DataType{
		"boolean": boolType, "bool": boolType,
		"tinyint": arrow.PrimitiveTypes.Int8, "smallint": arrow.PrimitiveTypes.Int16,
		"int": int32Type, "integer": int32Type, "bigint": int64Type,
		"float": float32Type, "real": float32Type, "double": float64Type,
		"string": stringType, "varchar": stringType, "char": stringType, "text": stringType,
		"binary": binaryType, "varbinary": binaryType,
		"decimal": decimalType(38, 10), "numeric": decimalType(38, 10),
		"date": dateType, "time": timeType,
		"timestamp": &arrow.TimestampType{Unit: arrow.Microsecond}, "datetime": &arrow.TimestampType{Unit: arrow.Microsecond},
	}
	unitsByDigits = map[int]arrow.TimeUnit{0: arrow.Second, 3: arrow.Millisecond, 6: arrow.Microsecond, 9: arrow.Nanosecond}
)

// isString reports whether a token is a string in the dialect being parsed.
func (p *parser) isString(t token) bool {
	return t.kind == tokenString || t.kind == tokenDoubleQuoted && !p.quotedNames
}

func (p *parser) startsTypedLiteral() bool {
	named, ok := namedTypes[strings.ToLower(p.current.text)]
	if !ok {
		return false
	}
	takesDigits := named.ID() == arrow.TIMESTAMP || arrow.IsDecimal(named.ID())
	return p.isString(p.ahead) || takesDigits && p.ahead.is("(")
}

func (p *parser) typeName() arrow.DataType {
	at := p.current.position
	named, ok := namedTypes[strings.ToLower(p.current.text)]
	if !ok || p.current.kind != tokenWord {
		p.expected("a type such as BIGINT, DOUBLE, STRING, DATE or TIMESTAMP")
		return arrow.Null
	}
	p.advance()
	sizes := p.typeSizes()
	switch id := named.ID(); {
	case arrow.IsInteger(id) && p.accept("UNSIGNED"):
		return integerType(bitWidth(named), false)
	case id == arrow.FLOAT64:
		p.accept("PRECISION")
	case id == arrow.TIMESTAMP && len(sizes) > 0:
		unit, ok := unitsByDigits[sizes[0]]
		if !ok {
			p.fail(at.errorf("a timestamp has 0, 3, 6 or 9 fractional digits"))
		}
		return &arrow.TimestampType{Unit: unit}
	case arrow.IsDecimal(id) && len(sizes) > 0:
		precision, scale := sizes[0], append(sizes, 0)[1]
		if precision < 1 || precision > maxDecimalDigits || scale > precision {
			p.fail(at.errorf("a decimal has 1 to %d digits, and no more than that after the point", maxDecimalDigits))
			return arrow.Null
		}
		return decimalType(int32(precision), int32(scale))
	}
	return named
}

// typeSizes parses the numbers of DECIMAL(10, 2), if any.
func (p *parser) typeSizes() []int {
	if !p.accept("(") {
		return nil
	}
	var sizes []int
	for more := true; more; more = len(sizes) < 2 && p.accept(",") {
		size, err := strconv.Atoi(p.current.text)
		if err != nil || size > math.MaxInt32 || p.current.kind != tokenNumber {
			p.expected("a whole number")
		}
		p.advance()
		sizes = append(sizes, size)
	}
	p.expect(")")
	return sizes
}
