package export

import (
	"context"
	"fmt"
	"slices"

	"github.com/lance-flight/lance-flight/cmd/lance-flight/internal/tabular"
)

// shardWriter writes one Parquet file or tar.
type shardWriter interface {
	write(ctx context.Context, rows batch) error
	// takes returns the most rows that may be written at once, from this one on. With none, the shard is to end.
	takes(rows batch, from int) int
	// size is about that of the file if it were closed now.
	size() int64
	// leads reports whether readers are to meet this shard before the others of its split.
	leads() bool
	// close returns what gives the shard its name.
	close() (name func(string), err error)
}

// sharding cuts a split into shards.
type sharding struct {
	*job
	extension string
	// overhead is about what a row, and each blob, takes beside its bytes.
	overhead int64
	open     func() (shardWriter, error)

	current shardWriter
	filled  bool
	closed  []func(string)
	// lead is the place, among the closed, of the shard that gets the first name.
	lead int
}

// run names the shards as Hugging Face's Hub does, and returns them in the order of their rows.
func (s sharding) run(ctx context.Context, from *split) (names []string, err error) {
	if s.current, err = s.open(); err != nil {
		return nil, err
	}
	if err := s.read(ctx, s.Rows, from, func(rows batch) error { return s.add(ctx, rows) }); err != nil {
		return nil, err
	}
	if err := s.closeCurrent(); err != nil {
		return nil, err
	}
	var folder string
	if slices.ContainsFunc(s.splits, (*split).isUnusual) {
		folder = "data/" // Only there does any name stand for a split.
	}
	for i, give := range s.closed {
		number := i
		if i <= s.lead {
			number = (i + 1) % (s.lead + 1)
		}
		name := fmt.Sprintf("%s%s-%05d-of-%05d.%s", folder, from.name, number, len(s.closed), s.extension)
		give(name)
		names = append(names, name)
	}
	return names, nil
}

func (s *sharding) closeCurrent() error {
	if s.current.leads() {
		s.lead = len(s.closed)
	}
	name, err := s.current.close()
	s.closed = append(s.closed, name)
	s.filled = false
	return err
}

func (s *sharding) add(ctx context.Context, rows batch) (err error) {
	sizes := s.sizesOf(rows)
	for from := 0; from < len(sizes); {
		if err := ctx.Err(); err != nil {
			return err
		}
		if s.filled && (s.current.size()+sizes[from] > s.ShardBytes || s.current.takes(rows, from) == 0) {
			if err := s.closeCurrent(); err != nil {
				return err
			}
			if s.current, err = s.open(); err != nil {
				return err
			}
		}
		// The sizes are estimates, so half of the room is filled at a time.
		to, room := from+1, (s.ShardBytes-s.current.size())/2-sizes[from]
		for end := from + s.current.takes(rows, from); to < end && sizes[to] <= room; to++ {
			room -= sizes[to]
		}
		part, err := rows.slice(from, to)
		if err != nil {
			return err
		}
		if err := s.current.write(ctx, part); err != nil {
			return err
		}
		s.filled = true
		from = to
	}
	return nil
}

// sizesOf estimates what each row adds to a shard.
func (s *sharding) sizesOf(rows batch) []int64 {
	var cells int64
	for i, field := range s.schema.Fields() {
		if !tabular.HoldsBlob(field) {
			cells += int64(rows.Column(i).Data().SizeInBytes())
		}
	}
	sizes := make([]int64, rows.NumRows())
	for row, blobs := range s.blobsOf(rows) {
		sizes[row] = cells/rows.NumRows() + s.overhead
		for _, b := range blobs {
			sizes[row] += b.Size() + s.overhead
		}
	}
	return sizes
}
