package sql

import (
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// Scope is what the names and parameters in a statement's expressions stand for.
type Scope struct {
	Schema *arrow.Schema
	// Qualifiers are the paths by which a column's name may be prefixed, longest first.
	Qualifiers [][]string
	// Arguments holds each parameter's value, from Literals. While it is nil, every parameter is null.
	Arguments []string
	// Presence names, by the FlatName of a field that holds blobs, a cheaper column that is null where the field is.
	Presence map[string]string
	// Now is the value of now().
	Now time.Time

	groups         *Grouping // set if the rows are its groups
	names          []string
	argumentBytes  int
	terms          int // how many bound ones are held
	parameterTypes map[int]arrow.DataType
}

// Predicate binds a condition.
func (s *Scope) Predicate(e Expr) (*Predicate, error) {
	predicate, err := s.predicate(e)
	if err == nil && predicate.HashesPayloads() {
		predicate.Screen, err = s.screen(e)
	}
	return predicate, err
}

func (s *Scope) predicate(e Expr) (*Predicate, error) {
	b := &binder{scope: s}
	root := b.condition(e, true)
	if b.err != nil {
		return nil, b.err
	}
	return &Predicate{Expression: Expression{root, b.columns}, ByEntry: b.testedByEntry()}, nil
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

// Constant computes an expression that names no column, such as a LIMIT. It gives an int64, a string or nil.
func (s *Scope) Constant(e Expr) (any, error) {
	b := &binder{scope: s}
	root := b.value(e)
	if root.family() != familyString {
		root = b.integer(root)
	}
	switch {
	case b.err != nil:
		return nil, b.err
	case root.constant == nil:
		return nil, e.at().errorf("expected a constant")
	case root.isNull():
		return nil, nil
	case root.family() == familyString:
		return textsOf(root.constant)(0), nil
	}
	return intsOf(root.constant)(0), nil
}

// ColumnPath is the field that an expression merely names, or nil.
func (s *Scope) ColumnPath(e Expr) []string {
	if found := s.named(e); found != nil {
		return found.path
	}
	return nil
}

func (s *Scope) named(e Expr) *column {
	if named, ok := e.(*columnExpr); ok {
		found, _ := resolve(s, s.unqualified(named.path))
		return found
	}
	return nil
}

// Qualifies reports whether a path names the table.
func (s *Scope) Qualifies(path []Name) bool {
	return slices.ContainsFunc(s.Qualifiers, func(qualifier []string) bool {
		return len(path) == len(qualifier) && matches(path, qualifier)
	})
}

// columnNames lists the schema's columns, once: a wide select list looks up every one.
func (s *Scope) columnNames() []string {
	if s.names == nil {
		s.names = fieldNames(s.Schema.Fields())
	}
	return s.names
}

// ParameterType is the portable type that the expressions bound so far expect of a parameter, counted from 0, or nil.
func (s *Scope) ParameterType(index int) arrow.DataType { return s.parameterTypes[index] }

func (s *Scope) expectParameter(index int, t arrow.DataType) {
	if s.parameterTypes == nil {
		s.parameterTypes = map[int]arrow.DataType{}
	}
	if t.ID() != arrow.NULL {
		s.parameterTypes[index] = portableType(t)
	}
}

// unqualified drops the table's name from the front of a path, unless what follows is no column and the name is one.
func (s *Scope) unqualified(path []Name) []Name {
	for _, qualifier := range s.Qualifiers {
		if len(path) <= len(qualifier) || !matches(path[:len(qualifier)], qualifier) {
			continue
		}
		names := s.columnNames()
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
