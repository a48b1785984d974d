package io.lanceflight;

import java.io.Serializable;

/**
 * One part of a scan, pinned to its version, for {@link LanceFlightClient#read}.
 *
 * @param ticket the protocol's JSON ticket
 */
public record ScanSplit(String ticket) implements Serializable {}
