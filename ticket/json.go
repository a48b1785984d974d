package ticket

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"strconv"

	"github.com/lance-flight/lance-flight/wire"
)

// Parse makes a plan from a ticket's JSON, and checks it as far as can be done without its dataset.
func Parse(data []byte) (*Plan, error) {
	var either struct {
		wire.ReadRequest
		From  *uint64  `json:"from"`
		On    wire.Key `json:"on"`
		Query *string  `json:"query"`
	}
	if err := wire.Decode(data, &either); err != nil {
		return nil, err
	}
	r := either.ReadRequest
	switch r.Op {
	case wire.OpDiff:
		return parseDiff(data)
	case wire.OpSQL:
		return parseSQL(data)
	}
	misplaced := cmp.Or(
		refuseFirst(`belongs to "op": "diff"`, keyTest{"from", either.From != nil}, keyTest{"on", either.On != nil}),
		refuseFirst(`belongs to "op": "sql"`, keyTest{"query", either.Query != nil}))
	rows, err := RowsOf(r.Selector)
	if err := cmp.Or(err, check(&r), misplaced); err != nil {
		return nil, err
	}
	rows.Part = r.Part
	rows.Nearest = (*Nearest)(r.Nearest)
	if r.Sample != nil {
		rows.Sample = &Sample{Size: *r.Sample, Seed: *cmp.Or(r.Seed, new(rand.Uint64()))}
	}
	p := &Plan{
		At: r.At, Rows: rows, Window: Window{Offset: r.Offset, Limit: r.Limit},
		WithRowID: r.WithRowID, WithRowAddress: r.WithRowAddress,
		Payloads: Payloads{Column: r.Column, Ranges: r.Ranges, ChunkBytes: bounded(r.ChunkBytes)},
		Blobs:    r.Blobs, URLSeconds: r.ExpiresInSeconds, Links: r.LinkOptions, Portable: r.Portable,
		FailuresAsNull: r.OnError == wire.OnErrorNull,
		BatchBytes:     bounded(r.BatchBytes), MaxEndpoints: bounded(r.MaxEndpoints), Tuning: r.Tuning,
	}
	if r.Columns != nil {
		p.Columns = make([]Column, len(r.Columns))
	}
	for i, name := range r.Columns {
		p.Columns[i].Name = name
	}
	return p, nil
}

func parseDiff(data []byte) (*Plan, error) {
	var r wire.DiffRequest
	if err := wire.Decode(data, &r); err != nil {
		return nil, err
	}
	if err := cmp.Or(wire.CheckDatasetName(r.Dataset), r.On.Check("on")); err != nil {
		return nil, err
	}
	if r.From == nil {
		return nil, wire.Errorf(wire.BadRequest, `diff needs "from", the version to compare with`)
	}
	return &Plan{At: r.At, Diff: &Diff{From: *r.From, On: r.On}}, nil
}

func parseSQL(data []byte) (*Plan, error) {
	var r wire.SQLRequest
	if err := wire.Decode(data, &r); err != nil {
		return nil, err
	}
	if r.Query == "" {
		return nil, wire.Errorf(wire.BadRequest, `sql needs "query", a SELECT statement`)
	}
	return &Plan{SQL: r.Query}, nil
}

// RowsOf checks a selector, and returns its rows.
func RowsOf(s wire.Selector) (rows Rows, err error) {
	switch {
	case s.Indices != nil:
		rows = Rows{List: s.Indices, By: ByIndex}
	case s.IDs != nil:
		rows = Rows{List: s.IDs, By: ByID}
	case s.Addresses != nil:
		rows = Rows{List: s.Addresses, By: ByAddress}
	case s.Filter != nil:
		rows = Rows{Filter: &Filter{Text: *s.Filter}}
	}
	return rows, s.Check()
}

// Encode is the inverse of Parse.
func Encode(p *Plan) ([]byte, error) {
	if p.SQL != "" {
		return json.Marshal(wire.SQLRequest{Op: wire.OpSQL, Query: p.SQL})
	}
	if p.Diff != nil {
		return json.Marshal(wire.DiffRequest{Op: wire.OpDiff, At: p.At, From: &p.Diff.From, On: p.Diff.On})
	}
	r := wire.ReadRequest{
		Op: wire.OpScan, At: p.At, Part: p.Rows.Part,
		Offset: p.Window.Offset, Limit: p.Window.Limit, WithRowID: p.WithRowID, WithRowAddress: p.WithRowAddress,
		Column: p.Payloads.Column, ChunkBytes: setting(p.Payloads.ChunkBytes),
		Blobs: p.Blobs, ExpiresInSeconds: p.URLSeconds, LinkOptions: p.Links, Portable: p.Portable,
		BatchBytes: setting(p.BatchBytes), MaxEndpoints: setting(p.MaxEndpoints), Tuning: p.Tuning,
	}
	r.Nearest = (*wire.Nearest)(p.Rows.Nearest)
	if p.Rows.Filter != nil {
		r.Filter = &p.Rows.Filter.Text
	}
	if r.Column != "" {
		r.Op = wire.OpReadBlobs
	}
	if sample := p.Rows.Sample; sample != nil {
		r.Sample, r.Seed = &sample.Size, &sample.Seed
	}
	if p.FailuresAsNull {
		r.OnError = wire.OnErrorNull
	}
	if p.Columns != nil {
		r.Columns = make([]string, len(p.Columns))
	}
	for i, column := range p.Columns {
		r.Columns[i] = column.Name
	}
	head, err := json.Marshal(r)
	if err != nil || p.Rows.List == nil {
		return head, err
	}
	return withLists(head, p.Rows, p.Payloads.Ranges), nil
}

// withLists adds the listed rows and their ranges to a ticket, in one buffer of just their size. encoding/json would
// take three times that, for what can be a hundred megabytes.
func withLists(head []byte, rows Rows, ranges [][2]uint64) []byte {
	key := map[Numbering]string{ByIndex: "indices", ByID: "ids", ByAddress: "addresses"}[rows.By]
	size := len(head) + len(`,"addresses":[],"ranges":[]`)
	for _, number := range rows.List {
		size += digits(number) + len(",")
	}
	for _, part := range ranges {
		size += digits(part[0]) + digits(part[1]) + len("[,],")
	}
	out := append(make([]byte, 0, size), bytes.TrimSuffix(head, []byte("}"))...)
	out = appendList(append(out, `,"`+key+`":`...), rows.List, appendNumber)
	if ranges != nil {
		out = appendList(append(out, `,"ranges":`...), ranges, func(out []byte, part [2]uint64) []byte {
			return appendList(out, part[:], appendNumber)
		})
	}
	return append(out, '}')
}

func digits(number uint64) int { return len(appendNumber(make([]byte, 0, 20), number)) }

func appendNumber(out []byte, number uint64) []byte { return strconv.AppendUint(out, number, 10) }

func appendList[T any](out []byte, entries []T, appendEntry func([]byte, T) []byte) []byte {
	out = append(out, '[')
	for i, entry := range entries {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendEntry(out, entry)
	}
	return append(out, ']')
}

func setting(value int64) *uint64 {
	if value == 0 {
		return nil
	}
	return new(uint64(value))
}

type keyTest struct {
	key    string
	failed bool
}

func refuseFirst(complaint string, tests ...keyTest) error {
	for _, test := range tests {
		if test.failed {
			return wire.Errorf(wire.BadRequest, "%q %s", test.key, complaint)
		}
	}
	return nil
}

func isZero(number *uint64) bool { return number != nil && *number == 0 }

func check(r *wire.ReadRequest) error {
	switch {
	case r.Op == "":
		return wire.Errorf(wire.BadRequest, `"op" is required: "scan", "read_blobs", "sql" or "diff"`)
	case len(r.Columns) > wire.MaxColumns:
		return wire.Errorf(wire.TooLarge, `"columns" has %d names; the limit is %d`, len(r.Columns), wire.MaxColumns)
	}
	return cmp.Or(
		wire.CheckChoice("op", r.Op, wire.OpScan, wire.OpReadBlobs, wire.OpSQL, wire.OpDiff),
		wire.CheckDatasetName(r.Dataset),
		wire.CheckChoice("on_error", cmp.Or(r.OnError, wire.OnErrorFail), wire.OnErrorFail, wire.OnErrorNull),
		refuseFirst("must be above zero",
			keyTest{"batch_bytes", isZero(r.BatchBytes)}, keyTest{"max_endpoints", isZero(r.MaxEndpoints)},
			keyTest{"chunk_bytes", isZero(r.ChunkBytes)}, keyTest{"target_request_bytes", isZero(r.TargetRequestBytes)},
			keyTest{"io_buffer_size", isZero(r.IOBufferSize)}, keyTest{"max_concurrency", isZero(r.MaxConcurrency)}),
		refuseFirst(`needs "sample"`, keyTest{"seed", r.Seed != nil && r.Sample == nil}),
		refuseFirst(`cannot be given with "indices", "ids" or "addresses"`,
			keyTest{"sample", r.Sample != nil && r.Listed() != nil}),
		checkOp(r),
		refuseFirst(`needs a scan with "blobs": "urls"`,
			keyTest{"thumbnail", r.Thumbnail != nil && r.Blobs != wire.BlobURLs},
			keyTest{"presign", r.Presign != nil && r.Blobs != wire.BlobURLs}),
		r.LinkOptions.Check(),
		checkNearest(r),
	)
}

func checkOp(r *wire.ReadRequest) error {
	if r.Op == wire.OpScan {
		return cmp.Or(
			refuseFirst(`belongs to "op": "read_blobs", not to a scan`, keyTest{"column", r.Column != ""},
				keyTest{"ranges", r.Ranges != nil}, keyTest{"chunk_bytes", r.ChunkBytes != nil}),
			wire.CheckChoice("blobs", cmp.Or(r.Blobs, wire.BlobDescriptors),
				wire.BlobDescriptors, wire.BlobBytes, wire.BlobURLs, wire.BlobSource, wire.BlobSHA256, wire.BlobMD5),
		)
	}
	err := refuseFirst(`belongs to "op": "scan", not to read_blobs`,
		keyTest{"limit", r.Limit != nil}, keyTest{"offset", r.Offset != nil}, keyTest{"blobs", r.Blobs != ""},
		keyTest{"with_row_id", r.WithRowID}, keyTest{"with_row_address", r.WithRowAddress},
		keyTest{"expires_in_seconds", r.ExpiresInSeconds != nil})
	switch listed := r.Listed(); {
	case err != nil:
		return err
	case r.Column == "":
		return wire.Errorf(wire.BadRequest, `read_blobs needs "column"`)
	case r.Ranges == nil:
		return nil
	case listed == nil:
		return wire.Errorf(wire.BadRequest,
			`"ranges" needs "indices", "ids" or "addresses", with one range per listed row`)
	case len(listed) != len(r.Ranges):
		return wire.Errorf(wire.BadRequest, `"ranges" has %d entries for %d listed rows`, len(r.Ranges), len(listed))
	}
	return nil
}
