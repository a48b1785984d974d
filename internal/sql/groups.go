package sql

import (
	"context"
	endian "encoding/binary"
	"errors"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lance-flight/lance-flight/wire"
)

const (
	// entryOverhead is what a hash table holds beside a key's bytes, with its room to grow.
	entryOverhead = 56
	// stepBytes is about what is computed at once, from rows or from groups.
	stepBytes = 1 << 20
	// valueBytes is the widest value that is not text.
	valueBytes = 32
)

var errTooManyGroups = wire.Errorf(wire.TooLarge, "GROUP BY or DISTINCT makes more than the limit of %d groups; "+
	"filter the rows, or group them in Trino", wire.MaxGroups)

// Groups is the groups of the rows added so far. They are numbered from 0, in the order of their first rows.
type Groups struct {
	*Grouping
	hold         func(bytes int64) error
	count        int
	numbers      map[string]int32
	accumulators []accumulator
	// seen has the groups and values that each DISTINCT aggregate has met.
	seen       map[string]struct{}
	entryBytes int64
}

// Start returns the groups of no rows. As they grow they tell hold how many bytes they take, and stop if it fails.
func (g *Grouping) Start(hold func(bytes int64) error) *Groups {
	groups := &Groups{Grouping: g, hold: hold, numbers: map[string]int32{}, seen: map[string]struct{}{}}
	if g.keys == 0 {
		groups.count = 1
	}
	for _, m := range g.measures {
		started := m.start()
		started.grow(groups.Len())
		groups.accumulators = append(groups.accumulators, started)
	}
	return groups
}

// Len is the number of groups.
func (g *Groups) Len() int { return g.count }

// Finish drops what only Add needs, and returns how many bytes the groups still take.
func (g *Groups) Finish() (held int64) {
	g.numbers = nil
	g.seen = nil
	for _, values := range g.accumulators {
		held += values.bytes()
	}
	return held
}

// Add takes in a batch that holds the fields of Columns.
func (g *Groups) Add(ctx context.Context, batch arrow.RecordBatch) error {
	if !g.OnlyCountsRows() {
		return g.addInSteps(ctx, batch, max(stepBytes/valueBytes/int64(len(g.measures)), 1))
	}
	for _, rows := range g.accumulators {
		rows.(*counter).of[0] += batch.NumRows()
	}
	return nil
}

func (g *Groups) addInSteps(ctx context.Context, batch arrow.RecordBatch, step int64) error {
	for start := int64(0); start < batch.NumRows(); start += step {
		slice := batch.NewSlice(start, min(start+step, batch.NumRows()))
		operands, err := g.operands(ctx, slice)
		switch {
		case err == nil:
			err = g.addRows(operands, int(slice.NumRows()))
		case errors.Is(err, errTooMuchText) && slice.NumRows() > 1:
			err = g.addInSteps(ctx, slice, slice.NumRows()/2)
		}
		slice.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

// operands computes that of each measure. count(*) has none.
func (g *Groups) operands(ctx context.Context, batch arrow.RecordBatch) (operands []arrow.Array, err error) {
	f := newFrame(ctx, batch, int(batch.NumRows()))
	operands = make([]arrow.Array, len(g.measures))
	var computed uint64
	for i, m := range g.measures {
		if m.operand == nil {
			continue
		}
		if operands[i], err = m.operand.eval(f); err != nil {
			return nil, err
		}
		if m.operand.column == nil {
			computed += operands[i].Data().SizeInBytes()
		}
		if computed > wire.MaxComputedTextBytes {
			return nil, errTooMuchText
		}
	}
	return operands, ctx.Err()
}

func (g *Groups) addRows(operands []arrow.Array, rows int) error {
	groups, err := g.assign(operands[:g.keys], rows)
	if err != nil {
		return err
	}
	var held int64
	for i, values := range operands {
		into := g.accumulators[i]
		into.grow(g.Len())
		switch {
		case values == nil:
			into.add(nil, groups)
		case values.NullN() < values.Len() && values.DataType().ID() != arrow.NULL:
			into.add(values, g.counted(i, values, groups))
		}
		held += into.bytes()
		if err := g.hold(held + g.entryBytes); err != nil {
			return err
		}
	}
	return nil
}

// assign finds each row's group. Keys are equal as their sort keys are: null to null, NaN to NaN and -0 to 0.
func (g *Groups) assign(keys []arrow.Array, rows int) ([]int32, error) {
	groups := make([]int32, rows)
	if len(keys) == 0 {
		return groups, nil
	}
	writers := make([]KeyWriter, len(keys))
	for i, values := range keys {
		writers[i] = Order{}.KeyWriter(values)
	}
	var key []byte
	for row := range groups {
		key = key[:0]
		for _, write := range writers {
			key = write(key, row)
		}
		number, known := g.numbers[string(key)]
		if !known {
			if g.Len() == wire.MaxGroups {
				return nil, errTooManyGroups
			}
			number = int32(g.Len())
			g.count++
			g.numbers[string(key)] = number
			g.entryBytes += int64(len(key)) + entryOverhead
		}
		groups[row] = number
	}
	return groups, nil
}

// counted is groups, with -1 for the rows that a measure skips: nulls, and under DISTINCT the repeats.
func (g *Groups) counted(place int, values arrow.Array, groups []int32) []int32 {
	distinct := g.measures[place].distinct
	if !distinct && values.NullN() == 0 {
		return groups
	}
	groups = slices.Clone(groups)
	var write KeyWriter
	if distinct {
		write = ascendingKey(values)
	}
	var key []byte
	for row, group := range groups {
		if isNullAt(values, row) {
			groups[row] = -1
		} else if distinct {
			key = write(endian.BigEndian.AppendUint64(key[:0], uint64(place)<<32|uint64(group)), row)
			if _, repeated := g.seen[string(key)]; repeated {
				groups[row] = -1
				continue
			}
			g.seen[string(key)] = struct{}{}
			g.entryBytes += int64(len(key)) + entryOverhead
		}
	}
	return groups
}

// Batch gives some columns, as expressions in Scope name them, for as many of the first groups of a list as make a
// modest batch. The garbage collector owns it.
func (g *Groups) Batch(ctx context.Context, names []string, groups []uint64) (arrow.RecordBatch, error) {
	sources := make([]accumulator, len(names))
	for i, name := range names {
		place, _ := strconv.Atoi(name)
		sources[i] = g.accumulators[place]
	}
	rows := 0
	for size := 0; rows < len(groups) && size < stepBytes; rows++ {
		size += valueBytes * (1 + len(sources))
		for _, source := range sources {
			size += source.textBytes(groups[rows])
		}
	}
	fields, arrays := make([]arrow.Field, len(names)), make([]arrow.Array, len(names))
	for i, source := range sources {
		values, err := source.results(newFrame(ctx, nil, rows), groups)
		if mistake := (rowError{}); errors.As(err, &mistake) {
			return nil, mistake.error
		}
		if err != nil {
			return nil, err
		}
		fields[i] = arrow.Field{Name: names[i], Type: values.DataType(), Nullable: true}
		arrays[i] = values
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(rows)), ctx.Err()
}
