package sql

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// startsCase tells CASE from a filter's column of that name, which an operator follows.
func (p *parser) startsCase() bool {
	next := p.ahead
	continues := next.kind == tokenEnd || next.kind == tokenSymbol && !next.is("(") ||
		slices.ContainsFunc([]string{"NOT", "AS", "FROM", "THEN", "ELSE", "END"}, next.is) ||
		slices.ContainsFunc(bindings, func(b binding) bool { return next.is(b.operator) })
	return p.current.is("CASE") && (p.statement || !continues)
}

func (p *parser) caseExpression() Expr {
	at := p.advance().position
	p.besideColumn = false
	e := &caseExpr{otherwise: &literalExpr{leaf: leaf{at}}}
	if !p.current.is("WHEN") {
		e.subject = p.expression(0)
	}
	p.expect("WHEN")
	for more := true; more; more = p.accept("WHEN") {
		e.tests = append(e.tests, p.expression(0))
		p.expect("THEN")
		e.results = append(e.results, p.expression(0))
	}
	if p.accept("ELSE") {
		e.otherwise = p.expression(0)
	}
	p.expect("END")
	e.branch = p.over(at, e.operands()...)
	return e
}

func (e *caseExpr) operands() []Expr {
	operands := slices.Concat(e.tests, e.results, []Expr{e.otherwise})
	if e.subject != nil {
		operands = append(operands, e.subject)
	}
	return operands
}

func (b *binder) caseOf(e *caseExpr) *node {
	arms := func(test func(Expr) *node) *node {
		var tests, results []*node
		for i, when := range e.tests {
			tests = append(tests, b.lazily(func() *node { return test(when) }))
			results = append(results, b.lazily(func() *node { return b.value(e.results[i]) }))
		}
		return b.choose(e.position, tests, append(results, b.lazily(func() *node { return b.value(e.otherwise) })))
	}
	if e.subject == nil {
		return arms(func(when Expr) *node { return b.condition(when, true) })
	}
	return b.shared(b.value(e.subject), func(subject *node) *node {
		return arms(func(when Expr) *node { return b.equal(subject, when) })
	})
}

func (b *binder) nullIf(e *callExpr) *node {
	return b.shared(b.value(e.arguments[0]), func(subject *node) *node {
		tests := []*node{b.equal(subject, e.arguments[1])}
		return b.choose(e.position, tests, []*node{nullNode(e.position, arrow.Null), subject})
	})
}

func (b *binder) equal(subject *node, e Expr) *node {
	other := b.comparand(e, subject, true)
	return b.compare(e.at(), equals, b.adapt(subject, other, true), other)
}

// lazily binds a part of CASE. A constant in it that cannot be computed, as 1/0, fails only the rows that reach it.
func (b *binder) lazily(bind func() *node) *node {
	var failure error
	outer := b.foldFailure
	b.foldFailure = &failure
	bound := bind()
	b.foldFailure = outer
	if failure == nil {
		return bound
	}
	return &node{position: bound.position, typ: bound.typ, compute: func(f *frame) (arrow.Array, error) {
		if f.needsRows() {
			return nil, failure
		}
		return array.MakeArrayOfNull(scratch, bound.typ, f.rows), nil
	}}
}

// choose takes each row from the result of the first test that is true, or else from the one more that results has.
func (b *binder) choose(at position, tests, results []*node) *node {
	common := arrow.Null
	for _, result := range results {
		mixed := arithmeticType(common, result.typ)
		if mixed == nil || familyOf(mixed) != familyFloat {
			mixed = commonType(common, result.typ)
		}
		if mixed == nil {
			return b.failf(result.position, "CASE and nullif cannot give %s here", describeNode(result))
		}
		common = mixed
	}
	if common.ID() == arrow.NULL {
		return nullNode(at, common)
	}
	for i, result := range results {
		results[i] = b.cast(result, common)
	}
	tests = append(tests, constantOf(at, boolType, true))
	return b.fold(&node{position: at, typ: common, compute: func(f *frame) (arrow.Array, error) {
		return chosenValues(f, tests, results)
	}}, slices.Concat(tests, results))
}

func chosenValues(f *frame, tests, results []*node) (arrow.Array, error) {
	answer := array.MakeArrayOfNull(scratch, results[0].typ, f.rows)
	for i := 0; i < len(tests) && f.needsRows() && f.ctx.Err() == nil; i++ {
		holds, err := tests[i].evalRows(f)
		if err != nil {
			return nil, err
		}
		taken := f.within(rowsThatAre(holds, true))
		if !taken.needsRows() {
			continue
		}
		f = f.without(taken.needed)
		values, err := results[i].evalRows(taken)
		if err != nil {
			return nil, err
		}
		answer, err = overlay(f, answer, values, func(row int) bool { return bitutil.BitIsSet(taken.needed, row) })
		if err != nil {
			return nil, err
		}
	}
	return answer, f.ctx.Err()
}

// overlay replaces some rows of an array with those of another.
func overlay(f *frame, under, over arrow.Array, replaces func(row int) bool) (arrow.Array, error) {
	both, err := array.Concatenate([]arrow.Array{under, over}, scratch)
	if err != nil {
		return nil, err
	}
	indices := make([]int64, f.rows)
	for row := range indices {
		indices[row] = int64(row)
		if replaces(row) {
			indices[row] += int64(f.rows)
		}
	}
	return gather(f, both, indices)
}
