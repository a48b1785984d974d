package scan

import (
	"context"
	"encoding/binary"
	"math"
)

// packedSpans is a queue of spans at a few bytes each, for a selection of millions of scattered rows. Each is stored
// as its difference from the one before. A copy can be read by itself.
type packedSpans struct {
	data []byte
	rows int64
	// written is the last span in data, and head what is left of the last one read from it.
	written, head Span
}

func (p *packedSpans) add(spans []Span) {
	for _, span := range spans {
		p.data = binary.AppendVarint(p.data, int64(span.Fragment-p.written.Fragment))
		p.data = binary.AppendVarint(p.data, int64(span.Start)-int64(p.written.End))
		p.data = binary.AppendVarint(p.data, span.Rows())
		p.written = span
		p.rows += span.Rows()
	}
}

func (p *packedSpans) number() int64 {
	number, size := binary.Varint(p.data)
	p.data = p.data[size:]
	return number
}

// each removes the first rows, or all if there are fewer, and visits them.
func (p *packedSpans) each(rows int64, visit func(Span)) {
	for rows > 0 && p.rows > 0 {
		if p.head.Rows() == 0 {
			p.head.Fragment += int32(p.number())
			p.head.Start = p.head.End + uint32(p.number())
			p.head.End = p.head.Start + uint32(p.number())
		}
		span := p.head
		span.End = span.Start + uint32(min(span.Rows(), rows, p.rows))
		p.head.Start = span.End
		p.rows -= span.Rows()
		rows -= span.Rows()
		visit(span)
	}
}

func (p *packedSpans) skip(rows int64) { p.each(rows, func(Span) {}) }

func (p *packedSpans) take(rows int64) (spans []Span) {
	p.each(rows, func(span Span) { spans = appendSpan(spans, span) })
	return spans
}

func (p *packedSpans) next(_ context.Context, maxRows int64) ([]Span, error) {
	return p.take(maxRows), nil
}

func (p *packedSpans) exhausted() bool { return p.rows == 0 }

// fragmentRuns counts the stretches of rows that lie in one fragment.
func (p packedSpans) fragmentRuns() (runs int) {
	last := int32(-1)
	p.each(math.MaxInt64, func(span Span) {
		if span.Fragment != last {
			runs++
		}
		last = span.Fragment
	})
	return runs
}
