package load

import (
	"context"
	"crypto/sha256"
	"fmt"
)

func (c content) canBeHashed() bool { return c.file != "" || c.listed }

// hashContents returns the SHA-256 of each content. The server reads those that it listed.
func (p *Plan) hashContents(ctx context.Context, contents []content) ([]string, error) {
	var reader fileReader
	defer reader.closeFile()
	sums := make([]string, len(contents))
	var uris []string
	var places []int
	for i, c := range contents {
		if c.listed {
			uris = append(uris, c.uri)
			places = append(places, i)
			continue
		}
		hash := sha256.New()
		if err := reader.feed(ctx, hash, c); err != nil {
			return nil, err
		}
		sums[i] = fmt.Sprintf("%x", hash.Sum(nil))
	}
	if len(uris) == 0 {
		return sums, nil
	}
	remote, err := p.dataset.HashExternal(ctx, uris)
	for i, sum := range remote {
		sums[places[i]] = sum
	}
	return sums, err
}
