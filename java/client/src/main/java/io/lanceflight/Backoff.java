package io.lanceflight;

import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;

/** Waits longer after each failure in a row, until the time for retries is used up. */
final class Backoff {
  private static final long FIRST_DELAY_MILLIS = 50;
  private static final long MAX_DELAY_MILLIS = 2000;

  private final Duration limit;
  private long delayMillis;
  private long firstFailureNanos;

  Backoff(Duration limit) {
    this.limit = limit;
  }

  void reset() {
    delayMillis = 0;
  }

  void awaitOrThrow(Throwable failure) {
    RuntimeException error = LanceFlightException.from(failure);
    if (delayMillis == 0) {
      delayMillis = FIRST_DELAY_MILLIS;
      firstFailureNanos = System.nanoTime();
    }
    boolean retryable = error instanceof LanceFlightException ours && ours.reason().isRetryable();
    if (!retryable
        || Duration.ofNanos(System.nanoTime() - firstFailureNanos).compareTo(limit) >= 0) {
      throw error;
    }
    try {
      Thread.sleep(ThreadLocalRandom.current().nextLong(delayMillis / 2, delayMillis));
    } catch (InterruptedException e) {
      throw LanceFlightException.from(e);
    }
    delayMillis = Math.min(2 * delayMillis, MAX_DELAY_MILLIS);
  }
}
