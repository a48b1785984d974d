package links

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/lance-flight/lance-flight/internal/budget"
	"github.com/lance-flight/lance-flight/internal/scan"
	"github.com/lance-flight/lance-flight/ticket"
)

const (
	// The first rows of an answer tell what the rest will take, which are then minted in larger steps.
	firstURLRows, stepURLRows = 1024, 8192
	// mintingGrowth is how much more than its JSON an entry takes while it is made.
	mintingGrowth = 4
)

// URLs is the JSON of a wire.URLsResult, in parts that the budget has paid for.
type URLs struct {
	parts   [][]byte
	account *budget.Account
}

// Parts are to be sent end to end.
func (u *URLs) Parts() [][]byte { return u.parts }

// Close returns the answer's memory to the budget.
func (u *URLs) Close() { u.account.Close() }

// URLs answers a URL action for the payloads of a plan. The caller closes the answer.
func (m *Minter) URLs(ctx context.Context, table *scan.Table, plan *ticket.Plan, mint Mint) (*URLs, error) {
	blobs, err := table.Blobs(ctx, plan)
	if err != nil {
		return nil, err
	}
	answer := &URLs{account: m.budget.NewAccount(ctx)}
	answer.parts = [][]byte{fmt.Appendf(nil, `{"version":%d,"urls":[`, table.Manifest.Version)}
	var unspent int64
	for rows := int64(firstURLRows); blobs.Left() > 0; rows = stepURLRows {
		rows = min(rows, blobs.Left())
		part, err := answer.entries(ctx, blobs, rows, mint)
		size := int64(len(part))
		if err == nil && size > unspent {
			unspent = size + size/rows*(blobs.Left()+blobs.Left()/16)
			err = answer.account.Acquire(ctx, unspent+mintingGrowth*size/rows*min(blobs.Left(), stepURLRows))
		}
		if err != nil {
			answer.Close()
			return nil, err
		}
		unspent -= size
		answer.parts = append(answer.parts, part)
	}
	answer.parts = append(answer.parts, []byte("]}"))
	return answer, nil
}

// entries returns the JSON of the next rows' entries, and a comma if more follow.
func (u *URLs) entries(ctx context.Context, list *scan.BlobList, rows int64, mint Mint) ([]byte, error) {
	blobs, err := list.Next(ctx, u.account, rows)
	if err != nil {
		return nil, err
	}
	urls, err := mintIn(ctx, list.Table, blobs, mint)
	if err != nil {
		return nil, err
	}
	if err := list.Fault(blobs); err != nil {
		return nil, err
	}
	encoded, err := JSON(urls)
	if err != nil {
		return nil, err
	}
	entries := encoded[len("[") : len(encoded)-len("]")]
	if list.Left() > 0 {
		entries = append(entries, ',')
	}
	return entries, nil
}

// JSON encodes a value so that the "&" of a URL in it can be copied from a terminal.
func JSON(value any) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n")), err
}
