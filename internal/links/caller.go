package links

import (
	"context"

	"github.com/lance-flight/lance-flight/internal/fair"
)

// Caller returns whose share a link's token draws on. Those that OpenLink will refuse are one caller.
func (m *Minter) Caller(ctx context.Context, token string) fair.Caller {
	link, err := m.keys.verify(ctx, token)
	if err != nil {
		return fair.Links("")
	}
	return fair.Links(link.Dataset)
}
