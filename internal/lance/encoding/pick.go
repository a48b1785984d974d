package encoding

// fewSpans is the most spans of a chunk that are appended one by one. More, as a filter or deletions leave, are first
// copied together.
const fewSpans = 4

// within returns the parts of spans that lie in a chunk's rows, counted from the first of those.
func within(s *scratch, spans []span, chunk span) []span {
	parts := view[span](s.take(min(len(spans), chunk.len()) * sizeOf[span]()))[:0]
	for _, next := range spans {
		if next.start >= chunk.end {
			break
		}
		parts = append(parts, span{max(next.start, chunk.start) - chunk.start, min(next.end, chunk.end) - chunk.start})
	}
	return parts
}

// isFlat reports whether each value is one run of whole bytes.
func (b *block) isFlat() bool {
	return b.lists == nil && b.fields == nil && (b.offsets != nil || b.itemBits >= 8)
}

// pick returns a block of only some values of a flat one.
func (b *block) pick(s *scratch, spans []span) block {
	picked := *b
	picked.count = totalLen(spans)
	if b.offsets != nil {
		picked.data, picked.offsets = pickVariable(s, b, spans, picked.count)
	} else {
		picked.data = pickFixed(s, b.data, b.itemBits/8, spans)
	}
	return picked
}

// pick returns only some of the entries, which are in no list.
func (l levels) pick(s *scratch, spans []span) levels {
	picked := levels{count: totalLen(spans)}
	if l.def != nil {
		picked.def = view[uint16](pickFixed(s, bytesOf(l.def), 2, spans))
	}
	return picked
}

func pickFixed(s *scratch, data []byte, size int, spans []span) []byte {
	picked := s.take(len(data))[:0]
	for _, next := range spans {
		picked = append(picked, data[next.start*size:next.end*size]...)
	}
	return picked
}

func pickVariable(s *scratch, b *block, spans []span, count int) (data []byte, offsets []int32) {
	data = s.take(len(b.data))[:0]
	offsets = view[int32](s.take(4 * (count + 1)))[:1]
	offsets[0] = 0
	for _, next := range spans {
		shift := int32(len(data)) - b.offsets[next.start]
		data = append(data, b.data[b.offsets[next.start]:b.offsets[next.end]]...)
		for _, end := range b.offsets[next.start+1 : next.end+1] {
			offsets = append(offsets, end+shift)
		}
	}
	return data, offsets
}
