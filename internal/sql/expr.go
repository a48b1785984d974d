package sql

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// Expr is a parsed expression. It is immutable, and no deeper than wire.MaxFilterDepth.
type Expr interface {
	at() position
	height() int
}

// leaf is the start of an expression with no operands.
type leaf struct{ position }

func (leaf) height() int { return 1 }

// branch is the start of an expression with operands.
type branch struct {
	position
	levels int32
}

func (b branch) height() int { return int(b.levels) }

// Name is an identifier. Unless it was quoted, it also matches in another case.
type Name struct {
	Text   string
	Quoted bool
}

// Find returns the index of the candidate that the name stands for, or -1. An exact match wins.
func (n Name) Find(candidates []string) int {
	found := -1
	for i, candidate := range candidates {
		if candidate == n.Text {
			return i
		}
		if found < 0 && !n.Quoted && equalFoldASCII(candidate, n.Text) {
			found = i
		}
	}
	return found
}

type literalKind uint8

const (
	literalNull literalKind = iota
	literalBool
	literalNumber
	literalString
	literalBytes
)

type (
	literalExpr struct {
		leaf
		kind         literalKind
		doubleQuoted bool
		text         string
	}
	// columnExpr is a column, or a path to a field of a struct.
	columnExpr struct {
		leaf
		doubleQuoted bool
		path         []Name
	}
	parameterExpr struct {
		leaf
		index int
	}
	// logicExpr is a whole chain of ANDs or of ORs, so that a long chain is not a deep one.
	logicExpr struct {
		branch
		or    bool
		terms []Expr
	}
	notExpr struct {
		branch
		operand Expr
	}
	negateExpr struct {
		branch
		operand Expr
	}
	compareExpr struct {
		branch
		operator    comparison
		left, right Expr
	}
	distinctExpr struct {
		branch
		left, right Expr
	}
	arithmeticExpr struct {
		branch
		operator    byte
		left, right Expr
	}
	isNullExpr struct {
		branch
		operand Expr
	}
	// isExpr is IS TRUE or IS FALSE.
	isExpr struct {
		branch
		operand Expr
		want    bool
	}
	inExpr struct {
		branch
		operand Expr
		items   []Expr
	}
	betweenExpr struct {
		branch
		operand, low, high Expr
	}
	likeExpr struct {
		branch
		operand, pattern Expr
		escape           rune
		ignoreCase       bool
	}
	// castExpr is also a typed literal, such as DATE '2024-01-31'.
	castExpr struct {
		branch
		operand Expr
		to      arrow.DataType
		orNull  bool
	}
	// callExpr is a function, or an operator that is another spelling of one.
	callExpr struct {
		branch
		name      string
		arguments []Expr
	}
	listExpr struct {
		branch
		items []Expr
	}
	// caseExpr has a result for each test. With a subject, a test is a value to compare it with.
	caseExpr struct {
		branch
		subject, otherwise Expr
		tests, results     []Expr
	}
	// aggregateExpr is also count(*), as count(1).
	aggregateExpr struct {
		branch
		name     string
		operand  Expr
		distinct bool
	}
)

func (c *columnExpr) sameAs(other *columnExpr) bool { return slices.Equal(c.path, other.path) }

// Column is the expression that names exactly this column.
func Column(name string) Expr { return &columnExpr{leaf: leaf{1}, path: []Name{{name, true}}} }

// Conjuncts splits a condition at its outermost ANDs.
func Conjuncts(e Expr) []Expr {
	if chain, ok := e.(*logicExpr); ok && !chain.or {
		return chain.terms
	}
	return []Expr{e}
}
