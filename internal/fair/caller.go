// Package fair shares a limit between callers, so that one may use all of it and none can starve another.
//
// A caller's share is the limit divided by the callers that hold any of it. What is in use cannot be taken back, so a
// caller within its share may pass the limit by a quarter, and whatever comes free goes to the caller that holds least.
package fair

import "context"

// Caller is whose work something is. The zero Caller is the server itself, whose work belongs to no call.
type Caller struct{ kind, name string }

// Token is the caller of all calls with the token of that name. Calls without a token have the empty name.
func Token(name string) Caller { return Caller{"token", name} }

// Links is the caller of all signed links into a dataset, which do not say who made or holds them.
func Links(dataset string) Caller { return Caller{"links", dataset} }

type callerKey struct{}

// WithCaller returns a context whose work is the caller's.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns whose work a context's is.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}
