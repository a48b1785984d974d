package encoding

import (
	"encoding/binary"
	"errors"
	"slices"
	"sort"
)

const (
	// chunkAlignment is what a chunk's header and each of its buffers are padded to.
	chunkAlignment = 8
	// maxChunkValues is well above the 32,768 that a chunk table can describe.
	maxChunkValues = 1 << 20
	// smallPageBytes is the size up to which fetching a whole buffer is cheaper than a second round trip to find its parts.
	smallPageBytes = 32 << 10
)

// miniBlock is the layout of narrow values: chunks of a few kilobytes, each compressed as a whole.
type miniBlock struct {
	scheme                 levelScheme
	rep, def, values       *codec
	dictionary             *codec
	dictionaryEntries      int
	rows, valueCount       int
	valueBuffers, wordSize int
	// rowIndexStride is the number of u64 that the row index has for a chunk.
	rowIndexStride int

	table, chunks, entries, rowIndex Range

	memory *Memory
	index  cached[chunkIndex]
}

// chunkIndex is what must be known of a page before any chunk can be found or understood.
type chunkIndex struct {
	// chunks has one more element, which holds the totals.
	chunks     []chunkStart
	dictionary *dictionary
}

// chunkStart counts what lies before a chunk.
type chunkStart struct {
	bytes, values int
	// rowsBegun is one more than rowsEnded if a row continues into the chunk.
	rowsBegun, rowsEnded int
}

func (m *miniBlock) estimate() (values, bytes float64) {
	values = float64(m.valueCount)
	if m.dictionary == nil {
		return values, float64(m.chunks.Length) * m.values.expansion()
	}
	size := float64(m.entries.Length) * m.dictionary.expansion()
	if index := m.index.Load(); index != nil {
		size = float64(len(index.dictionary.data))
	}
	return values, values * size / float64(max(m.dictionaryEntries, 1))
}

// miniBlockRead is one read of a page.
type miniBlockRead struct {
	*miniBlock
	wanted []span
	loaded *chunkIndex
	// runs lists the chunks needed, and data holds the bytes of each run.
	runs []span
	data [][]byte
}

func (m *miniBlock) read(f pageFetcher, rows []span) (decoder, error) {
	r := &miniBlockRead{miniBlock: m, wanted: rows, loaded: m.index.Load()}
	if r.loaded != nil {
		return r.decode, r.fetchChunks(f, nil)
	}
	ranges := []Range{m.table, m.entries, m.rowIndex, {}}
	if m.needsEveryChunk(rows) || f.mayGuess(m.chunks) {
		ranges[3] = m.chunks
	}
	f.fetch(ranges, func(data [][]byte) (err error) {
		if r.loaded, err = m.loadIndex(data[0], data[1], data[2]); err != nil {
			return err
		}
		return r.fetchChunks(f, data[3])
	})
	return r.decode, nil
}

// needsEveryChunk judges without the chunk table. It may be wrong about a small page that the rows are strewn over.
func (m *miniBlock) needsEveryChunk(rows []span) bool {
	chunks, spanned := int(m.table.Length)/m.wordSize, rows[len(rows)-1].end-rows[0].start
	strewn := m.chunks.Length <= smallPageBytes && len(rows) >= chunks && spanned > m.rows/4*3
	return chunks == 1 || strewn || totalLen(rows) == m.rows
}

// fetchChunks finds the chunks that hold the wanted rows, and asks for them unless the whole page is at hand.
func (r *miniBlockRead) fetchChunks(f pageFetcher, whole []byte) error {
	chunks := r.loaded.chunks
	for _, rows := range r.wanted {
		last := len(r.runs) - 1
		if last >= 0 && rows.end <= chunks[r.runs[last].end].rowsEnded {
			continue
		}
		first := sort.Search(len(chunks), func(i int) bool { return chunks[i].rowsBegun > rows.start }) - 1
		end := sort.Search(len(chunks), func(i int) bool { return chunks[i].rowsEnded >= rows.end })
		if last >= 0 && first <= r.runs[last].end {
			r.runs[last].end = end
		} else {
			r.runs = append(r.runs, span{first, end})
		}
	}
	if len(whole) > 0 {
		for _, run := range r.runs {
			r.data = append(r.data, whole[chunks[run.start].bytes:chunks[run.end].bytes])
		}
		return nil
	}
	ranges := make([]Range, len(r.runs))
	for i, run := range r.runs {
		var err error
		if ranges[i], err = r.chunks.part(uint64(chunks[run.start].bytes), uint64(chunks[run.end].bytes)); err != nil {
			return err
		}
	}
	f.fetch(ranges, into(&r.data))
	return nil
}

var errBadChunkTable = errors.New("its chunk table does not fit its size or its rows")

func (m *miniBlock) loadIndex(table, entries, rowIndex []byte) (*chunkIndex, error) {
	count := len(table) / m.wordSize
	if count == 0 || m.rowIndexStride > 0 && len(rowIndex) < 8*m.rowIndexStride*count {
		return nil, errBadChunkTable
	}
	index := &chunkIndex{chunks: make([]chunkStart, count+1)}
	at := chunkStart{}
	for i := range count {
		word := int(littleEndian(table[i*m.wordSize:][:m.wordSize]))
		values := 1 << (word & 15)
		if i == count-1 {
			values = m.valueCount - at.values
		}
		at.bytes += (word>>4 + 1) * chunkAlignment
		at.values += values
		ended, continues := uint64(values), false
		if m.rowIndexStride > 0 {
			counts := view[uint64](rowIndex)[i*m.rowIndexStride:]
			ended, continues = counts[0], counts[1] > 0 && i < count-1
		}
		if values < 0 || values > maxChunkValues || ended > uint64(m.rows-at.rowsEnded) {
			return nil, errBadChunkTable
		}
		begunBefore := at.rowsBegun
		at.rowsEnded += int(ended)
		at.rowsBegun = at.rowsEnded
		if continues {
			at.rowsBegun++
		}
		if at.rowsBegun < begunBefore || at.rowsBegun > m.rows {
			return nil, errBadChunkTable
		}
		index.chunks[i+1] = at
	}
	if at.rowsEnded != m.rows || int64(at.bytes) > m.chunks.Length {
		return nil, errBadChunkTable
	}
	size := int64(len(bytesOf(index.chunks)))
	if m.dictionary != nil {
		b, err := m.dictionary.openBuffer(new(scratch), entries, m.dictionaryEntries)
		if err != nil {
			return nil, err
		}
		if index.dictionary, err = newDictionary(&b); err != nil {
			return nil, err
		}
		size += index.dictionary.memorySize()
	}
	m.index.keep(index, m.memory, size)
	return index, nil
}

func (r *miniBlockRead) decode(s *scratch, leaf *Leaf) error {
	if err := leaf.checkShape(&r.scheme); err != nil {
		return err
	}
	buffers, wanted := make([][]byte, r.valueBuffers+2), r.wanted
	for i, run := range r.runs {
		base := r.loaded.chunks[run.start].bytes
		for chunk := run.start; chunk < run.end; chunk++ {
			before, after := r.loaded.chunks[chunk], r.loaded.chunks[chunk+1]
			for len(wanted) > 0 && wanted[0].end <= before.rowsEnded {
				wanted = wanted[1:]
			}
			s.reset()
			entries, b, err := r.open(s, r.data[i][before.bytes-base:after.bytes-base], buffers, after.values-before.values)
			if err != nil {
				return err
			}
			if err := r.appendRows(s, leaf, entries, &b, before, after, wanted); err != nil {
				return err
			}
		}
	}
	return nil
}

// open decodes a chunk that has count values.
func (m *miniBlock) open(s *scratch, chunk []byte, buffers [][]byte, count int) (entries levels, b block, err error) {
	if err := m.split(chunk, buffers); err != nil {
		return entries, b, err
	}
	entries.count = count
	if m.rep != nil {
		entries.count = int(binary.LittleEndian.Uint16(chunk))
		if entries.rep, err = m.rep.openLevels(s, buffers[0], entries.count); err != nil {
			return entries, b, err
		}
	}
	if m.def != nil {
		if entries.def, err = m.def.openLevels(s, buffers[1], entries.count); err != nil {
			return entries, b, err
		}
	}
	if err := m.scheme.check(entries); err != nil {
		return entries, b, err
	}
	if m.scheme.visible(entries) != count {
		return entries, b, errBadLevels
	}
	b, err = m.values.openChunk(s, buffers[2:], count)
	return entries, b, err
}

// split cuts a chunk into its rep, def and value buffers.
func (m *miniBlock) split(chunk []byte, buffers [][]byte) error {
	sizeOfSize := func(buffer int) int {
		switch {
		case buffer >= 2:
			return m.wordSize
		case buffer == 0 && m.rep != nil, buffer == 1 && m.def != nil:
			return 2
		}
		return 0
	}
	header := 2
	at := padTo(header+sizeOfSize(0)+sizeOfSize(1)+m.valueBuffers*m.wordSize, chunkAlignment)
	if at > len(chunk) {
		return errTruncated
	}
	for i := range buffers {
		size := int(littleEndian(chunk[header:][:sizeOfSize(i)]))
		if size > len(chunk)-at {
			return errTruncated
		}
		buffers[i] = chunk[at : at+size]
		header += sizeOfSize(i)
		at += padTo(size, chunkAlignment)
	}
	return nil
}

// appendRows adds the parts of a chunk that belong to the wanted rows.
func (r *miniBlockRead) appendRows(s *scratch, leaf *Leaf, entries levels, b *block, before, after chunkStart, wanted []span) error {
	if len(wanted) > fewSpans && wanted[fewSpans].start < after.rowsBegun && r.rep == nil && b.isFlat() {
		spans := within(s, wanted, span{before.rowsBegun, after.rowsBegun})
		picked := b.pick(s, spans)
		leaf.appendLevels(s, &r.scheme, entries.pick(s, spans))
		return r.appendValues(s, leaf, &picked, 0, picked.count)
	}
	cursor := rowCursor{entries: entries, maxRep: r.scheme.maxRep, row: before.rowsBegun}
	passed, value := 0, 0
	for _, rows := range wanted {
		if rows.start >= after.rowsBegun {
			break
		}
		start, end := 0, entries.count
		if rows.start >= before.rowsBegun {
			start = cursor.seek(rows.start)
		}
		if rows.end < after.rowsBegun {
			end = cursor.seek(rows.end)
		}
		value += r.scheme.visible(entries.slice(passed, start))
		part := entries.slice(start, end)
		count := b.count
		if part.count < entries.count {
			count = r.scheme.visible(part)
		}
		leaf.appendLevels(s, &r.scheme, part)
		if err := r.appendValues(s, leaf, b, value, value+count); err != nil {
			return err
		}
		passed, value = end, value+count
	}
	return nil
}

func (r *miniBlockRead) appendValues(s *scratch, leaf *Leaf, b *block, start, end int) error {
	if r.dictionary == nil {
		return leaf.values.appendBlock(s, b, start, end)
	}
	indices, err := indicesOf(s, b, start, end)
	if err != nil {
		return err
	}
	return leaf.values.appendEntries(s, r.loaded.dictionary, indices, &leaf.layers[0].nulls)
}

// rowCursor finds where rows begin among a chunk's entries, moving forwards only.
type rowCursor struct {
	entries levels
	maxRep  uint16
	// row is the next row to begin at or after entry.
	row, entry int
}

func (c *rowCursor) seek(row int) int {
	if c.entries.rep == nil {
		return min(row-c.row, c.entries.count)
	}
	for {
		next := slices.Index(c.entries.rep[c.entry:], c.maxRep)
		if next < 0 {
			c.entry = c.entries.count
			return c.entry
		}
		c.entry += next
		if c.row >= row {
			return c.entry
		}
		c.entry++
		c.row++
	}
}
