// Package client reads and writes the datasets of a lance-flight server. It speaks only the protocol, so it needs no
// Lance library and no storage credentials.
//
// # Failures
//
// A refusal by the server is a *[wire.Error]; [wire.ReasonOf] gives its reason. A server that cannot be reached is
// [ErrConnection]. Before either is returned, whatever can safely be sent again has been, with backoff: a put under the
// same upload name, so that it counts once, and a read from the row at which it broke, at the version it began with.
//
// # Memory
//
// Batches and payloads that a read returns belong to the garbage collector: keep them as long as you like, and release
// them or not. Batches given to a put stay the caller's.
package client
