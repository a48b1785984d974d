package load

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/lance-flight/lance-flight/wire"
)

// part is the rows of one upload.
type part struct {
	schema      *arrow.Schema
	runs        []run
	rows, bytes int64
	// content is a digest of all that the part sends, once that has been read.
	content string
}

// The size of a part depends on its rows alone, so that a second run cuts them in the same places. Each becomes a
// fragment: a small load should make few, and an interrupted large one should lose little.
const (
	wantedParts  = 16
	minPartBytes = 16 << 20
	maxPartBytes = 1 << 30
	maxPartRows  = 1 << 18
)

// addParts plans to send some columns of some rows.
func (p *Plan) addParts(fields []arrow.Field, runs []run) {
	schema := arrow.NewSchema(fields, p.metadata)
	var total, filled int64
	for row := range eachRow(runs) {
		p.Bytes += row.uploaded(schema)
		total += p.weightOf(row, schema)
		for c := range row.contents(schema) {
			if c.uri != "" {
				p.References++
			}
		}
	}
	limit := min(max(total/wantedParts, minPartBytes), maxPartBytes)
	var last *part
	for row := range eachRow(runs) {
		if last == nil || filled >= limit || last.rows >= maxPartRows {
			last = &part{schema: schema}
			p.parts = append(p.parts, last)
			filled = 0
		}
		filled += p.weightOf(row, schema)
		last.rows++
		last.bytes += row.uploaded(schema)
		last.runs = extend(last.runs, row)
	}
}

// weightOf counts the bytes that a row uploads, and those known to be copied in by the server.
func (p *Plan) weightOf(row *sourceRow, schema *arrow.Schema) (size int64) {
	for c := range row.contents(schema) {
		if c.uri == "" || p.options.Put.ExternalBlobMode == wire.Ingest {
			size += c.size
		}
	}
	return size
}

// keepDigests spares the parts that an earlier plan had too a second reading.
func (p *Plan) keepDigests(earlier []*part) {
	for i, now := range p.parts[:min(len(p.parts), len(earlier))] {
		if slices.Equal(now.runs, earlier[i].runs) && now.schema.Equal(earlier[i].schema) {
			now.content = earlier[i].content
		}
	}
}

// stemOf returns the start of the name of any upload that holds what part i does, whichever run staged it.
func (p *Plan) stemOf(ctx context.Context, i int) (string, error) {
	part := p.parts[i]
	if part.content == "" {
		if err := cmp.Or(part.digest(ctx), p.shelf.fault()); err != nil {
			return "", err
		}
	}
	options := p.putOptions()
	settings := fmt.Sprintf("%d %s %#v %q %s", i, part.schema, options, p.options.Table.Encoding, part.content)
	if options.Mode.Rule().Admin && !p.guarded() {
		settings += fmt.Sprint(p.version()) // An overwrite or a merge must take effect again.
	}
	sum := sha256.Sum256([]byte(settings))
	return fmt.Sprintf("%x", sum[:16]), nil
}

func (p *part) digest(ctx context.Context) error {
	var reader fileReader
	defer reader.closeFile()
	var encoded []byte
	hash := xxh3.New()
	for row := range eachRow(p.runs) {
		for i := range p.schema.NumFields() {
			encoded = append(encoded[:0], ';')
			if column := row.sheet.column(p.schema.Field(i).Name); column != nil && column.values != nil {
				encoded = appendCell(encoded, column.values.DataType(), column.values, row.index)
			} else if column != nil {
				encoded = append(encoded, '*')
			}
			_, _ = hash.Write(encoded)
		}
		for c := range row.contents(p.schema) {
			encoded = fmt.Appendf(encoded[:0], "%t %q %d %d;", c.isNull(), c.uri, c.offset, c.size)
			_, _ = hash.Write(encoded)
			if c.uploaded() > 0 {
				if err := reader.feed(ctx, hash, c); err != nil {
					return err
				}
			}
		}
	}
	p.content = fmt.Sprint(hash.Sum128())
	return nil
}
