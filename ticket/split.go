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
	// MaxRepeatedBytes bounds the filters and columns that endpoints repeat, since all travel in one message.
	MaxRepeatedBytes = 32 << 20
)

// Weight is the estimated size of some consecutive selected rows.
type Weight struct{ Rows, Bytes int64 }

// Cuts divides a selection by bytes. It returns the place of each endpoint's first row, then the number of rows.
func (p *Plan) Cuts(weights []Weight, fragments int) []int64 {
	var rows, bytes int64
	for _, weight := range weights {
		rows += weight.Rows
		bytes += weight.Bytes
	}
	wanted := (bytes + endpointBytes - 1) / endpointBytes
	if p.MaxEndpoints > 0 {
		wanted = min(max(bytes/minEndpointBytes, int64(fragments)), p.MaxEndpoints)
	}
	wanted = min(wanted, maxEndpoints, MaxRepeatedBytes/p.repeatedBytes())
	// Each endpoint takes an equal share of what is left, so one huge row does not unbalance the rest.
	cuts := []int64{0}
	place := int64(0)
	held, left := 0.0, float64(bytes)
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
			place += taken
			free -= taken
			held += float64(taken) * perRow
			if free > 0 && open > 1 {
				cuts = append(cuts, place)
				left -= held
				held = 0
			}
		}
	}
	return append(cuts, rows)
}

func (p *Plan) repeatedBytes() int64 {
	size := 1
	if p.Rows.Filter != nil {
		size += len(p.Rows.Filter.Text)
	}
	for _, column := range p.Columns {
		size += len(column.Name)
	}
	return int64(size)
}

// Endpoint returns the plan for the result's rows from to to, pinned to a version. A plan that lists no rows finds
// them again between two addresses, the second of which is exclusive.
func (p *Plan) Endpoint(at wire.At, from, to int64, fromAddress, toAddress uint64) *Plan {
	endpoint := *p
	endpoint.At = at
	endpoint.Window = Window{}
	endpoint.MaxEndpoints = 0
	part := &wire.Part{}
	endpoint.Rows.Part = part
	if p.Payloads.Column != "" {
		part.FirstIndex = uint64(p.FirstIndex() + from)
	}
	if p.Rows.List == nil {
		part.From, part.To = fromAddress, &toAddress
		return &endpoint
	}
	endpoint.Rows.List = Within(p.Window, p.Rows.List)[from:to]
	if p.Payloads.Ranges != nil {
		endpoint.Payloads.Ranges = p.Payloads.Ranges[from:to]
	}
	return &endpoint
}
