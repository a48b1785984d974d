package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"

	"github.com/lance-flight/lance-flight/wire"
)

// unrepeatable reports whether running an action twice differs from running it once: a swap of two names undoes itself.
func unrepeatable(action string) bool {
	return slices.Contains([]string{"drop", "drop_columns", "rename_columns", "untag"}, action)
}

// act runs one action and decodes its result.
func act[Result any](ctx context.Context, c *Client, action string, request any) (*Result, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	var reply *flight.Result
	err = c.retry(ctx, func(ctx context.Context) error {
		stream, err := c.flight.DoAction(ctx, &flight.Action{Type: action, Body: body}, grpc.MaxCallRecvMsgSize(1<<31-1))
		if err != nil {
			return c.failure(ctx, err)
		}
		if reply, err = stream.Recv(); err == nil {
			_, _ = stream.Recv() // Waiting for the end keeps the server from counting the call as cancelled.
			return nil
		}
		if err = c.failure(ctx, err); errors.Is(err, ErrConnection) && unrepeatable(action) {
			return finalError{wire.Errorf(wire.OutcomeUnknown, "%s may have been done; look before trying again: %w", action, err)}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return decodeResult[Result](action, reply.GetBody())
}

func decodeResult[Result any](call string, body []byte) (*Result, error) {
	result := new(Result)
	if err := json.Unmarshal(body, result); err != nil {
		return nil, fmt.Errorf("the server's answer to %s: %w", call, err)
	}
	return result, nil
}
