package sql

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lance-flight/lance-flight/wire"
)

// binder turns expressions into nodes. It keeps its first error, and carries on with nulls in place of what failed.
type binder struct {
	scope   *Scope
	columns []*column
	// mentions lists every use of a column so far.
	mentions    []mention
	regexpBytes int
	// selects is set for a part of a select list that is bound to stored types.
	selects bool
	// foldFailure, if set, takes the first failure to compute a constant, in place of err.
	foldFailure *error
	err         error
}

func (b *binder) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

func (b *binder) failf(at position, format string, args ...any) *node {
	b.fail(at.errorf(format, args...))
	return nullNode(at, arrow.Null)
}

// count notes that some more terms are about to be bound.
func (b *binder) count(at position, terms int) {
	b.scope.terms += terms
	if b.scope.terms > wire.MaxFilterTerms && b.err == nil {
		b.fail(errTooManyTerms(at))
	}
}

func errTooManyTerms(at position) error {
	return wire.Errorf(wire.TooLarge, "at position %d: SQL may have %d names, values and operators, "+
		"apart from those in IN lists and in chains of AND or OR", at, wire.MaxFilterTerms)
}

// condition binds an expression that must be true, false or null. Where direct is set, only AND, OR, NOT and IS TRUE
// lie above it, which is where Lance gives literals the type of the column that they are compared with.
func (b *binder) condition(e Expr, direct bool) *node {
	before := len(b.mentions)
	bound := b.test(e, direct)
	if f := bound.family(); f != familyBool && f != familyNull {
		bound = b.failf(e.at(), "expected a condition but found %s", describeNode(bound))
	}
	return byEntry(b.cast(bound, boolType), b.mentions[before:])
}

func (b *binder) test(e Expr, direct bool) *node {
	b.count(e.at(), 1)
	if b.err != nil {
		return nullNode(e.at(), arrow.Null)
	}
	if b.scope.groups != nil {
		if bound := b.grouped(e); bound != nil {
			return bound
		}
	}
	switch e := e.(type) {
	case *logicExpr:
		return b.logic(e, direct)
	case *notExpr:
		return b.not(e.position, b.condition(e.operand, direct))
	case *isExpr:
		return b.is(e.position, b.condition(e.operand, direct), e.want)
	case *isNullExpr:
		return b.isNull(e.position, b.presence(e.operand))
	case *compareExpr:
		left, right := b.comparands(e.left, e.right, direct)
		return b.compare(e.position, e.operator, left, right)
	case *distinctExpr:
		left, right := b.comparands(e.left, e.right, direct)
		return b.distinct(e.position, left, right)
	case *betweenExpr:
		return b.between(e, direct)
	case *inExpr:
		operand := b.value(e.operand)
		// Lance does not give the items the type of a struct's field.
		adapt := direct && operand.column != nil && (len(operand.column.path) == 1 || operand.family() != familyFloat)
		return b.membership(e.position, operand, e.items, adapt)
	}
	return b.operand(e)
}

// value binds an expression of any type.
func (b *binder) value(e Expr) *node { return b.test(e, false) }

// presence binds a value that is null where an expression is, and that needs no payload if the expression is a name.
func (b *binder) presence(e Expr) *node {
	if standIn, ok := b.scope.Presence[FlatName(b.scope.ColumnPath(e))]; ok {
		return b.value(Column(standIn))
	}
	return b.value(e)
}

// term binds an operand of arithmetic, which in a select list sees a uint64 column as a bigint.
func (b *binder) term(e Expr) *node {
	bound := b.value(e)
	if b.selects && bound.column != nil && bound.typ.ID() == arrow.UINT64 {
		return b.portable(bound)
	}
	return bound
}

func (b *binder) values(list []Expr) []*node {
	nodes := make([]*node, len(list))
	for i, e := range list {
		nodes[i] = b.value(e)
	}
	return nodes
}

func (b *binder) operand(e Expr) *node {
	switch e := e.(type) {
	case *literalExpr:
		b.checkUnambiguous(e)
		return literalNode(e)
	case *columnExpr:
		return b.column(e)
	case *parameterExpr:
		return b.parameter(e)
	case *negateExpr:
		return b.negate(e.position, b.term(e.operand))
	case *arithmeticExpr:
		return b.arithmetic(e.position, e.operator, b.term(e.left), b.term(e.right))
	case *likeExpr:
		return b.like(e)
	case *castExpr:
		return b.explicitCast(e)
	case *callExpr:
		return b.call(e)
	case *caseExpr:
		return b.caseOf(e)
	case *aggregateExpr:
		return b.failf(e.position, "%s cannot be used in WHERE, in GROUP BY or inside another aggregate", e.name)
	default:
		return b.failf(e.at(), "a list in brackets can only be given to array_has_any or array_has_all")
	}
}

// describeNode names an operand in a message.
func describeNode(n *node) string {
	switch {
	case n.column != nil:
		return "column " + quote(n.column.String()) + " of type " + describe(n.column.stored)
	case n.literal != nil && n.literal.doubleQuoted:
		return "the string " + quote(n.literal.text) + " (" + quotingRemedy + ")"
	case n.literal != nil && n.family() == familyString:
		return "the string " + quote(n.literal.text)
	case n.literal != nil && n.family().isNumber():
		return "a number"
	}
	return "a value of type " + describe(n.typ)
}
