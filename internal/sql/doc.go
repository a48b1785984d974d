// Package sql parses and evaluates row filters and the SELECT subset of Flight SQL.
//
// Text is parsed into an [Expr], bound to a schema, and then evaluated one record batch at a time. Binding resolves
// names, settles every type and folds constants, so evaluation only runs loops over whole columns: Arrow's compute
// kernels where they give Lance's answer, and [mapRows] elsewhere. That skips the rows whose answer is already
// known, and a condition on a dictionary is computed once for each entry.
//
// A filter must select the rows that Lance selects, so Lance's rules win wherever they differ from standard SQL.
// What Lance refuses has its standard meaning. docs/filters.md lists both.
package sql
