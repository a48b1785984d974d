package sql

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/wire"
)

func (b *binder) parameter(e *parameterExpr) *node {
	arguments := b.scope.Arguments
	switch {
	case arguments == nil:
		unbound := nullNode(e.position, arrow.Null)
		unbound.parameter = e
		return unbound
	case e.index >= len(arguments):
		return b.failf(e.position, "parameter %d has no value", e.index+1)
	}
	// Each use counts, since $1 can be written any number of times.
	if b.scope.argumentBytes += len(arguments[e.index]); b.scope.argumentBytes > wire.MaxFilterBytes {
		b.fail(errArgumentsTooLarge())
		return nullNode(e.position, arrow.Null)
	}
	value, err := parseLiteral(arguments[e.index], e.position)
	if err != nil {
		return b.failf(e.position, "parameter %d is not a literal", e.index+1)
	}
	return b.value(value)
}

// parseLiteral reads what Literals wrote, as if it stood at a position in a statement.
func parseLiteral(text string, at position) (Expr, error) {
	parsed, err := ParseFilter(text)
	if err != nil {
		return nil, err
	}
	inner := parsed
	if typed, ok := parsed.(*castExpr); ok {
		typed.position, inner = at, typed.operand
	}
	literal, ok := inner.(*literalExpr)
	if !ok {
		return nil, at.errorf("expected a literal")
	}
	literal.position = at
	return parsed, nil
}

// Literals spells the values of parameters, a batch of one row, as SQL. A parameter then selects the same rows as that
// literal would, and can travel in a ticket.
func Literals(ctx context.Context, values arrow.RecordBatch) (literals []string, err error) {
	var size uint64
	literals = make([]string, values.NumCols())
	for i, value := range values.Columns() {
		if size += value.Data().SizeInBytes(); size > 2*wire.MaxFilterBytes {
			return nil, errArgumentsTooLarge()
		}
		if literals[i], err = literalOf(ctx, value); err != nil {
			return nil, fmt.Errorf("parameter %d: %w", i+1, err)
		}
	}
	return literals, nil
}

func errArgumentsTooLarge() error {
	return wire.Errorf(wire.TooLarge, "the parameters' values are more than the limit of %d bytes", wire.MaxFilterBytes)
}

func literalOf(ctx context.Context, value arrow.Array) (string, error) {
	if !familyOf(plainType(value.DataType())).isOrdered() {
		return "", wire.Errorf(wire.Unsupported, "a parameter cannot be of type %s", describe(value.DataType()))
	}
	value, err := toWorkingType(newFrame(ctx, nil, 1), array.MakeFromData(borrow(value.Data())))
	if err != nil {
		return "", err
	}
	if isNullAt(value, 0) {
		return "NULL", nil
	}
	switch t := value.DataType(); familyOf(t) {
	case familyString:
		return "'" + strings.ReplaceAll(textsOf(value)(0), "'", "''") + "'", nil
	case familyBytes:
		return fmt.Sprintf("X'%x'", textsOf(value)(0)), nil
	case familyBool:
		return strconv.FormatBool(boolsOf(value)(0)), nil
	case familyInteger, familyDecimal:
		return formatDecimal(decimalsOf(value)(0), asDecimal(t).GetScale()), nil
	case familyFloat:
		number := floatsOf(value)(0)
		if math.IsNaN(number) || math.IsInf(number, 0) {
			return fmt.Sprintf("DOUBLE '%v'", number), nil
		}
		return formatFloat(number, 64), nil
	default:
		return temporalLiteral(intsOf(value)(0), t), nil
	}
}

func temporalLiteral(ticks int64, t arrow.DataType) string {
	const clock = "15:04:05.999999999"
	moment := timeAt(ticks, tickOf(t))
	switch familyOf(t) {
	case familyDate:
		return moment.Format("DATE '2006-01-02'")
	case familyTime:
		return "TIME '" + moment.Format(clock) + "'"
	case familyDuration:
		return fmt.Sprintf("INTERVAL '%d microseconds'", retick(ticks, tickOf(t), time.Microsecond))
	}
	name, text := "TIMESTAMP", moment.Format(time.DateOnly+" "+clock)
	if unitOf(t) == arrow.Nanosecond {
		name += "(9)"
	}
	if zoneOf(t) != "" {
		text += "Z"
	}
	return name + " '" + text + "'"
}
