package io.lanceflight.trino;

import io.airlift.slice.SizeOf;
import io.trino.spi.connector.ConnectorSplit;

/** One endpoint of a scan. Its ticket pins the version. */
public record LanceSplit(String ticket) implements ConnectorSplit {
  private static final int OVERHEAD_BYTES = 16;

  @Override
  public long getRetainedSizeInBytes() {
    return OVERHEAD_BYTES + SizeOf.estimatedSizeOf(ticket);
  }
}
