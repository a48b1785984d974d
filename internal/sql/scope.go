package sql

import (
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// Scope is what the names and parameters in a statement's expressions stand for.
type Scope struct {
	Schema *arrow.Schema
	// Qualifiers are the paths by which a column's name may be prefixed, longest first.
	Qualifiers [][]string
	// Arguments holds each parameter's value, from Literal. While it is nil, every parameter is null.
	Arguments []string
	// Now is the value of now().
	Now time.Time

	parameterTypes map[int]arrow.DataType
}

// Predicate binds a condition.
func (s *Scope) Predicate(e Expr) (*Predicate, error) {
	b := &binder{scope: s}
	root := b.is(e.at(), b.condition(e, true), true)
	if b.err != nil {
		return nil, b.err
	}
	return &Predicate{Expression{root, b.columns}}, nil
}

// Expression binds an expression of any type.
func (s *Scope) Expression(e Expr) (*Expression, error) {
	b := &binder{scope: s}
	root := b.test(e, true)
	if root.parameter != nil {
		root = b.cast(root, stringType)
	}
	if b.err != nil {
		return nil, b.err
	}
	return &Expression{root, b.columns}, nil
}

// ParameterType is the type that the expressions bound so far expect of a parameter, counted from 0.
func (s *Scope) ParameterType(index int) arrow.DataType {
	if expected, ok := s.parameterTypes[index]; ok {
		return expected
	}
	return stringType
}

func (s *Scope) expectParameter(index int, t arrow.DataType) {
	if s.parameterTypes == nil {
		s.parameterTypes = map[int]arrow.DataType{}
	}
	if t.ID() != arrow.NULL {
		s.parameterTypes[index] = t
	}
}

// unqualified drops the table's name from the front of a path, unless what follows is no column and the name is one.
func (s *Scope) unqualified(path []Name) []Name {
	for _, qualifier := range s.Qualifiers {
		if len(path) <= len(qualifier) || !matches(path[:len(qualifier)], qualifier) {
			continue
		}
		names := fieldNames(s.Schema.Fields())
		if rest := path[len(qualifier):]; rest[0].Find(names) >= 0 || path[0].Find(names) < 0 {
			return rest
		}
	}
	return path
}

func matches(path []Name, qualifier []string) bool {
	for i, name := range path {
		if name.Find(qualifier[i:i+1]) < 0 {
			return false
		}
	}
	return true
}
