package ticket

import (
	"math"

	"github.com/lance-flight/lance-flight/wire"
)

const (
	// Unless a client bounds their number, endpoints are about this large: long enough to hide the cost of a call.
	endpointBytes = 32 << 20
	// A client that names a number gets that many, down to endpoints of this size or of one fragment.
	minEndpointBytes = 64 << 10
	maxEndpoints     = 10_000
	// Every endpoint repeats the filter and the columns, and all of them travel in one message.
	maxRepeatedBytes = 32 << 20
)

// Weight is the estimated size of some consecutive selected rows.
type Weight struct{ Rows, Bytes int64 }

// Cuts divides a selection by bytes. It returns the place of each endpoint's first row, then the number of rows.
func (t *Ticket) Cuts(weights []Weight, fragments int) []int64 {
	var rows, bytes int64
	for _, weight := range weights {
		rows, bytes = rows+weight.Rows, bytes+weight.Bytes
	}
	wanted := (bytes + endpointBytes - 1) / endpointBytes
	if t.MaxEndpoints != nil {
		wanted = min(max(bytes/minEndpointBytes, int64(fragments)), bounded(t.MaxEndpoints, 0))
	}
	wanted = min(wanted, maxEndpoints, maxRepeatedBytes/t.repeatedBytes())
	// Each endpoint takes an equal share of what is left, so one huge row does not unbalance the rest.
	cuts, place, held, left := []int64{0}, int64(0), 0.0, float64(bytes)
	for _, weight := range weights {
		perRow := float64(max(weight.Bytes, 1)) / float64(weight.Rows)
		for free := weight.Rows; free > 0; {
			open := wanted - int64(len(cuts)) + 1
			taken := free
			if open > 1 {
				taken = min(free, int64(math.Round(max(left/float64(open)-held, 0)/perRow)))
			}
			if place == cuts[len(cuts)-1] {
				taken = max(taken, 1)
			}
			place, held, free = place+taken, held+float64(taken)*perRow, free-taken
			if free > 0 && open > 1 {
				cuts, left, held = append(cuts, place), left-held, 0
			}
		}
	}
	return append(cuts, rows)
}

func (t *Ticket) repeatedBytes() int64 {
	size := 1
	if t.Filter != nil {
		size += len(*t.Filter)
	}
	for _, name := range t.Columns {
		size += len(name)
	}
	return int64(size)
}

// FirstIndex returns the request_index of the ticket's first row.
func (t *Ticket) FirstIndex() int64 {
	if t.Part == nil {
		return 0
	}
	return bounded(&t.Part.FirstIndex, 0)
}

// Endpoint returns the request for selected rows from to to, at the given version. A ticket that lists no rows finds
// them again by the addresses of the first and the last.
func (t *Ticket) Endpoint(at wire.At, from, to int64, firstAddress, lastAddress uint64) wire.ReadRequest {
	request := t.ReadRequest
	request.At, request.MaxEndpoints, request.Limit, request.Offset = at, nil, nil, nil
	request.Part = &wire.Part{}
	if t.Op == wire.OpReadBlobs {
		request.Part.FirstIndex = uint64(t.FirstIndex() + from)
	}
	if t.Listed() == nil {
		if request.Part.To = new(uint64); to > from {
			request.Part.From, *request.Part.To = firstAddress, lastAddress+1
		}
		return request
	}
	skipped := min(bounded(t.Offset, 0), int64(len(t.Listed())))
	from, to = from+skipped, to+skipped
	request.Indices, request.IDs = between(t.Indices, from, to), between(t.IDs, from, to)
	request.Addresses, request.Ranges = between(t.Addresses, from, to), between(t.Ranges, from, to)
	return request
}

func between[T any](list []T, from, to int64) []T {
	if list == nil {
		return nil
	}
	return list[from:to]
}
