package sql

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

const (
	// A scope keeps about this many terms bound. Past that, the terms of chains are bound anew for each batch: bound, they
	// take ten times what they do parsed, and binding one takes less time than evaluating it.
	keptTerms = 8192
	// stretchTerms of a chain are bound at once.
	stretchTerms = 256
)

// forgets reports whether the rest of a chain is to be bound for each batch. Binding under a grouping or in a CASE
// leaves more behind than its node, so there it cannot be repeated.
func (b *binder) forgets() bool {
	return b.scope.terms >= keptTerms && b.scope.groups == nil && b.foldFailure == nil
}

// stretch checks some terms of a chain, and returns a node for them that holds only their parsed form.
func (b *binder) stretch(e *logicExpr, direct bool) *node {
	bind := func(b *binder) *node {
		terms := make([]*node, len(e.terms))
		for i, term := range e.terms {
			terms[i] = b.condition(term, direct)
		}
		return b.combine(e.position, e.or, terms...)
	}
	before := b.scope.terms
	checked := bind(b)
	b.scope.terms = before + 1
	if checked.constant != nil {
		return checked
	}
	fresh := b.rebinder()
	return &node{
		position: e.position, typ: boolType,
		compute: func(f *frame) (arrow.Array, error) { return bind(fresh()).eval(f) },
		lookup:  func(want bool) *Lookup { return bind(fresh()).lookupOf(want) },
	}
}

// rebinder returns a maker of binders that give what this one has bound the same meaning. They share nothing that
// binding changes, so batches may be evaluated at once.
func (b *binder) rebinder() func() *binder {
	scope := *b.scope
	scope.terms = keptTerms
	scope.argumentBytes = 0
	scope.parameterTypes = nil
	template := binder{columns: slices.Clip(b.columns), selects: b.selects}
	return func() *binder {
		fresh := template
		fresh.scope = new(scope)
		return &fresh
	}
}
