package io.lanceflight.spark;

/** Work that must be done on a thread that Spark has interrupted to stop it. */
final class Cleanup {
  private Cleanup() {}

  static void run(Runnable work) {
    boolean interrupted = Thread.interrupted();
    try {
      work.run();
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }
}
