/**
 * A client for lance-flight. It speaks only the protocol, so it needs no Lance library and no
 * storage credentials. Start from {@link io.lanceflight.LanceFlightClient} and {@link
 * io.lanceflight.Dataset}.
 */
package io.lanceflight;
