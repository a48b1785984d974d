package sql

import (
	"fmt"
	"unicode/utf8"

	"github.com/lance-flight/lance-flight/wire"
)

// ParseFilter parses a condition in Lance's dialect, where backticks quote a name. Double quotes make a string if each
// such word is a value that a column is tested against, as in label = "a". Otherwise they all make names: read as
// strings, they would turn "label" != 'a' into a constant that selects every row.
func ParseFilter(text string) (Expr, error) {
	p := newParser(text, false)
	filter, err := p.filter()
	if !p.sawQuotedName {
		return filter, err
	}
	p = newParser(text, false)
	p.quotedNames = true
	return p.filter()
}

func (p *parser) filter() (Expr, error) {
	filter := p.expression(0)
	p.finish()
	if p.err != nil {
		return nil, p.err
	}
	return filter, nil
}

// How tightly operators bind, in Lance's order.
const (
	bindsOr = iota + 1
	bindsAnd
	bindsNot
	bindsIs
	bindsLike
	bindsCompare
	bindsSum
	bindsProduct
	bindsPostfix
)

type binding struct {
	operator string
	strength int
}

var bindings = []binding{
	{"OR", bindsOr}, {"AND", bindsAnd}, {"IS", bindsIs}, {"LIKE", bindsLike}, {"ILIKE", bindsLike},
	{"IN", bindsCompare}, {"BETWEEN", bindsCompare}, {"~", bindsCompare}, {"!~", bindsCompare},
	{"+", bindsSum}, {"-", bindsSum},
	{"*", bindsProduct}, {"/", bindsProduct}, {"%", bindsProduct}, {"||", bindsProduct},
	{"::", bindsPostfix}, {"[", bindsPostfix},
}

// parser keeps its first error and from then on sees the end of the text, so every loop ends by itself.
type parser struct {
	lexer          lexer
	current, ahead token
	statement      bool // parameters exist
	quotedNames    bool // double quotes make a name
	depth          int
	parameters     int
	numbered       bool // the parameters are $1, $2 and not ?
	aggregates     bool // one has been parsed
	err            error

	// These tell what a filter means by double quotes.
	columns, quotedStrings int  // how many have been parsed
	besideColumn           bool // what is being parsed is a value that a column is tested against
	sawQuotedName          bool
}

func newParser(text string, statement bool) *parser {
	p := &parser{lexer: lexer{text: text, rest: text, position: 1}, statement: statement, quotedNames: statement}
	if len(text) > wire.MaxFilterBytes {
		p.fail(wire.Errorf(wire.TooLarge, "%d bytes of SQL are more than the limit of %d", len(text), wire.MaxFilterBytes))
	}
	p.advance()
	p.advance()
	return p
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
	p.current, p.ahead = token{}, token{}
}

func (p *parser) advance() token {
	passed := p.current
	if p.err != nil {
		return passed
	}
	next, err := p.lexer.next()
	p.current, p.ahead = p.ahead, next
	if err != nil {
		p.fail(err)
	}
	return passed
}

func (p *parser) accept(text string) bool {
	if !p.current.is(text) {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.expected(text)
	}
}

func (p *parser) expected(what string) {
	if feature := beyondSubset(p.current); p.statement && feature != "" {
		p.fail(unsupported(p.current.position, feature))
		return
	}
	p.fail(p.current.errorf("expected %s but found %s", what, p.current))
}

func (p *parser) finish() {
	p.accept(";")
	if p.current.kind != tokenEnd {
		p.expected("an operator or the end")
	}
}

func (p *parser) checkDepth(at position, depth int) {
	if depth > wire.MaxFilterDepth {
		p.fail(wire.Errorf(wire.TooLarge, "at position %d: the expression is nested more than %d deep", at, wire.MaxFilterDepth))
	}
}

// over starts an expression above these operands. A chain such as 1+1+1 deepens the tree without recursing here.
func (p *parser) over(at position, operands ...Expr) branch {
	tallest := 0
	for _, operand := range operands {
		tallest = max(tallest, operand.height())
	}
	p.checkDepth(at, tallest+1)
	return branch{at, int32(tallest + 1)}
}

// expression parses operators that bind more tightly than floor.
func (p *parser) expression(floor int) Expr {
	p.depth++
	p.checkDepth(p.current.position, p.depth)
	columns, quotedStrings, besideColumn := p.columns, p.quotedStrings, p.besideColumn
	left := p.operand()
	for strength := p.strength(); strength > floor; strength = p.strength() {
		isCondition, readsColumn := strength <= bindsCompare, p.columns > columns
		if isCondition && !readsColumn && p.quotedStrings > quotedStrings {
			p.sawQuotedName = true
		}
		p.besideColumn = strength > bindsNot && readsColumn || besideColumn && !isCondition
		left = p.infix(left, strength)
	}
	p.besideColumn = besideColumn
	p.depth--
	return left
}

// strength is how tightly the next operator binds, or 0 if none is next.
func (p *parser) strength() int {
	operator := p.current
	if operator.is("NOT") {
		operator = p.ahead
		if operator.is("NULL") {
			return bindsIs
		}
		if !operator.is("IN") && !operator.is("BETWEEN") && !operator.is("LIKE") && !operator.is("ILIKE") {
			return 0
		}
	}
	if _, ok := comparisons[operator.text]; ok && operator.kind == tokenSymbol {
		return bindsCompare
	}
	for _, binding := range bindings {
		if operator.is(binding.operator) {
			return binding.strength
		}
	}
	return 0
}

func (p *parser) infix(left Expr, strength int) Expr {
	negated := p.accept("NOT")
	operator := p.advance()
	at := operator.position
	switch {
	case strength == bindsOr, strength == bindsAnd:
		terms := []Expr{left, p.expression(strength)}
		for p.accept(operator.text) {
			terms = append(terms, p.expression(strength))
		}
		return &logicExpr{p.over(at, terms...), strength == bindsOr, terms}
	case operator.is("NULL"):
		return p.negateIf(true, &isNullExpr{p.over(at, left), left})
	case operator.is("IS"):
		return p.is(at, left)
	case strength == bindsLike:
		return p.negateIf(negated, p.like(operator, left))
	case operator.is("IN"):
		p.expect("(")
		items := p.expressions(")")
		if len(items) == 0 {
			p.fail(at.errorf("IN needs at least one value"))
		}
		return p.negateIf(negated, &inExpr{p.over(at, append(items, left)...), left, items})
	case operator.is("BETWEEN"):
		low := p.expression(strength)
		p.expect("AND")
		high := p.expression(strength)
		return p.negateIf(negated, &betweenExpr{p.over(at, left, low, high), left, low, high})
	case operator.is("::"):
		return &castExpr{branch: p.over(at, left), operand: left, to: p.typeName()}
	case operator.is("["):
		return p.subscript(at, left)
	}
	return p.binary(operator, left, p.expression(strength))
}

func (p *parser) binary(operator token, left, right Expr) Expr {
	at := operator.position
	if comparison, ok := comparisons[operator.text]; ok {
		return &compareExpr{p.over(at, left, right), comparison, left, right}
	}
	switch operator.text {
	case "+", "-", "*", "/", "%":
		return &arithmeticExpr{p.over(at, left, right), operator.text[0], left, right}
	case "~", "!~":
		return p.negateIf(operator.text == "!~", p.callOf(at, "regexp_like", left, right))
	default:
		return p.callOf(at, "||", left, right)
	}
}

func (p *parser) callOf(at position, name string, arguments ...Expr) Expr {
	return &callExpr{p.over(at, arguments...), name, arguments}
}

func (p *parser) negateIf(negated bool, e Expr) Expr {
	if !negated {
		return e
	}
	return &notExpr{p.over(e.at(), e), e}
}

func (p *parser) is(at position, left Expr) Expr {
	negated := p.accept("NOT")
	switch {
	case p.accept("NULL"), p.accept("UNKNOWN"):
		return p.negateIf(negated, &isNullExpr{p.over(at, left), left})
	case p.current.is("TRUE"), p.current.is("FALSE"):
		return p.negateIf(negated, &isExpr{p.over(at, left), left, p.advance().is("TRUE")})
	case p.accept("DISTINCT"):
		p.expect("FROM")
		right := p.expression(bindsIs)
		return p.negateIf(negated, &distinctExpr{p.over(at, left, right), left, right})
	}
	p.expected("NULL, TRUE, FALSE or DISTINCT FROM")
	return left
}

func (p *parser) like(operator token, left Expr) Expr {
	pattern := p.expression(bindsLike)
	like := &likeExpr{p.over(operator.position, left, pattern), left, pattern, '\\', operator.is("ILIKE")}
	if p.accept("ESCAPE") {
		if p.current.kind != tokenString || utf8.RuneCountInString(p.current.text) != 1 {
			p.expected("one character in quotes")
		}
		like.escape, _ = utf8.DecodeRuneInString(p.advance().text)
	}
	return like
}

// subscript parses the rest of point['x'] or tags[1].
func (p *parser) subscript(at position, left Expr) Expr {
	index := p.expression(0)
	p.expect("]")
	column, isColumn := left.(*columnExpr)
	if field, ok := index.(*literalExpr); ok && isColumn && field.kind == literalString {
		column.path = append(column.path, Name{field.text, true})
		return p.fields(column)
	}
	return p.callOf(at, "array_element", left, index)
}

// expressions parses a list, which may be empty, and the symbol that closes it.
func (p *parser) expressions(closing string) []Expr {
	var list []Expr
	if p.accept(closing) {
		return nil
	}
	columns := p.columns
	for more := true; more; more = p.accept(",") {
		list = append(list, p.expression(0))
		p.besideColumn = p.besideColumn || p.columns > columns
	}
	if !p.accept(closing) {
		p.expected(fmt.Sprintf("a comma or %s", closing))
	}
	return list
}
