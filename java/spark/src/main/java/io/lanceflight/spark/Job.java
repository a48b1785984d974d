package io.lanceflight.spark;

import io.lanceflight.LanceFlightClient;
import io.lanceflight.LanceFlightException;
import io.lanceflight.Reason;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.slf4j.LoggerFactory;

/**
 * One run of a write that must take effect at most once: a batch job, or an epoch of a stream.
 *
 * <p>A second run may cut its rows differently, so the tasks' uploads cannot tell that it is one.
 * Instead every commit includes a <em>marker</em>, an upload of no rows that is named after the
 * write alone. The server commits an upload at most once, and a commit is all or nothing.
 *
 * @param name the same for every run of the write
 * @param run different for every run
 */
record Job(Destination destination, String name, String run) implements Serializable {
  /** Every attempt of a task has its own upload, and the driver commits one for each partition. */
  String uploadOf(int partition, long attemptId) {
    return uploadsOfRun() + partition + "-" + attemptId + "-rows";
  }

  private String uploadsOfAllRuns() {
    return "spark:" + name + ":run-";
  }

  private String uploadsOfRun() {
    return uploadsOfAllRuns() + run + "-";
  }

  void commit(WriterCommitMessage[] messages) {
    destination.replicas.call(
        client -> {
          commitOnce(client, messages);
          return null;
        });
    // What is still staged is of failed or slower attempts, or of a run that died.
    try {
      abortStaged(uploadsOfAllRuns());
    } catch (RuntimeException e) {
      LoggerFactory.getLogger(Job.class).warn("Unused uploads of {} are left to expire", name, e);
    }
  }

  /** Finds the uploads by name, as Spark has no message from a task that failed or was late. */
  void abort() {
    abortStaged(uploadsOfRun());
  }

  private void abortStaged(String prefix) {
    Cleanup.run(
        () ->
            destination.replicas.call(
                client -> {
                  destination.abortStaged(client, prefix);
                  return null;
                }));
  }

  private void commitOnce(LanceFlightClient client, WriterCommitMessage[] messages) {
    String marker = stageMarker(client);
    if (marker == null) {
      return;
    }
    List<String> uploads = new ArrayList<>(List.of(marker));
    for (WriterCommitMessage message : messages) {
      uploads.addAll(List.of(((TaskWriter.Staged) message).uploads));
    }
    try {
      destination.commit(client, uploads);
    } catch (LanceFlightException e) {
      // An earlier run may have committed the marker, or this one with its answer lost.
      if (e.reason() == Reason.UNAVAILABLE || !destination.settle(client, marker)) {
        throw e;
      }
    }
  }

  /**
   * Returns null if the write is known to be committed. An aborted name cannot be used again, so
   * markers are numbered, and one is used only when all before it are aborted.
   */
  private String stageMarker(LanceFlightClient client) {
    for (int number = 0; ; number++) {
      String marker = "spark:" + name + ":marker-" + number;
      try {
        destination.stageNoRows(client, marker);
        return marker;
      } catch (LanceFlightException e) {
        if (e.reason() != Reason.UPLOAD_ABORTED && e.reason() != Reason.UPLOAD_MISMATCH) {
          throw e;
        }
        if (destination.settle(client, marker)) {
          return null;
        }
      }
    }
  }
}
