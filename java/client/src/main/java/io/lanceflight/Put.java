package io.lanceflight;

import java.io.IOException;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.locks.LockSupport;
import org.apache.arrow.flight.FlightClient;
import org.apache.arrow.flight.FlightDescriptor;
import org.apache.arrow.flight.PutResult;
import org.apache.arrow.flight.grpc.StatusUtils;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.vector.VectorLoader;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.VectorUnloader;
import org.apache.arrow.vector.ipc.message.ArrowRecordBatch;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;

/**
 * One DoPut, sent again for as long as that may help. Its command names its upload, which makes
 * that safe.
 */
final class Put {
  static final int BATCH_BYTES = 8 << 20;

  /** Takes a batch, which stays the caller's. */
  interface Sink {
    void accept(VectorSchemaRoot batch) throws IOException;
  }

  /** Gives the same batches each time that it is asked. */
  interface Source {
    void replay(Sink sink) throws IOException;
  }

  private Put() {}

  static Map<String, Object> named(Map<String, Object> command) {
    return command.get("upload") != null
        ? command
        : Json.with(command, "upload", UUID.randomUUID().toString());
  }

  static FragmentMetadata staged(Map<String, Object> result) {
    return new FragmentMetadata(
        (String) result.get("upload"), (Long) result.get("rows"), (Long) result.get("blob_bytes"));
  }

  static Map<String, Object> sendRoot(
      LanceFlightClient client, Map<String, Object> command, VectorSchemaRoot root) {
    try (OversizedBlobs oversized = new OversizedBlobs(client, command)) {
      VectorSchemaRoot light = oversized.lighten(root);
      return send(
          client,
          Json.with(command, "expect_rows", light.getRowCount()),
          light.getSchema(),
          sink -> cut(light, sink));
    }
  }

  /** Passes a root on in batches of a size that flows well. */
  static void cut(VectorSchemaRoot root, Sink sink) throws IOException {
    int rows = root.getRowCount();
    long bytes = root.getFieldVectors().stream().mapToLong(OversizedBlobs::bytesOf).sum();
    if (rows <= 1 || bytes <= 2L * BATCH_BYTES) {
      sink.accept(root);
      return;
    }
    int step = (int) Math.max(1, (long) rows * BATCH_BYTES / bytes);
    for (int start = 0; start < rows; start += step) {
      try (VectorSchemaRoot slice = root.slice(start, Math.min(step, rows - start))) {
        cut(slice, sink);
      }
    }
  }

  static Map<String, Object> send(
      LanceFlightClient client, Map<String, Object> command, Schema schema, Source source) {
    schema.getFields().forEach(Put::refuseDictionaries);
    return client.retry(() -> attempt(client, command, schema, source));
  }

  static void refuseDictionaries(Field field) {
    if (field.getDictionary() != null) {
      throw new IllegalArgumentException(
          "column " + field.getName() + " is dictionary-encoded; decode it first");
    }
    field.getChildren().forEach(Put::refuseDictionaries);
  }

  private static Map<String, Object> attempt(
      LanceFlightClient client, Map<String, Object> command, Schema schema, Source source)
      throws IOException {
    Answer answer = new Answer();
    try (VectorSchemaRoot root = VectorSchemaRoot.create(schema, client.allocator())) {
      FlightClient.ClientStreamListener stream =
          client.flight.startPut(
              FlightDescriptor.command(Json.encode(command)), root, answer, client.headers);
      try {
        source.replay(
            batch -> {
              answer.awaitReady(stream);
              try (ArrowRecordBatch buffers = new VectorUnloader(batch).getRecordBatch()) {
                new VectorLoader(root).load(buffers);
              }
              stream.putNext();
            });
        stream.completed();
      } catch (IOException | RuntimeException e) {
        stream.error(e);
        throw e;
      }
      stream.getResult();
    }
    return Json.decode(answer.json);
  }

  private static final class Answer implements FlightClient.PutListener {
    private final CompletableFuture<Void> ended = new CompletableFuture<>();
    private volatile byte[] json;

    /**
     * Flight's own wait for a slow server spins on a core. A refusal ends the put here, with its
     * reason.
     */
    void awaitReady(FlightClient.ClientStreamListener stream) {
      while (!stream.isReady() && !ended.isDone() && !Thread.currentThread().isInterrupted()) {
        LockSupport.parkNanos(200_000);
      }
      if (ended.isDone() || Thread.currentThread().isInterrupted()) {
        getResult();
      }
    }

    @Override
    public void onNext(PutResult result) {
      ArrowBuf metadata = result.getApplicationMetadata();
      byte[] bytes = new byte[(int) metadata.readableBytes()];
      metadata.getBytes(metadata.readerIndex(), bytes);
      json = bytes;
    }

    @Override
    public void onError(Throwable failure) {
      ended.completeExceptionally(StatusUtils.fromThrowable(failure));
    }

    @Override
    public void onCompleted() {
      ended.complete(null);
    }

    @Override
    public boolean isCancelled() {
      return ended.isDone();
    }

    @Override
    public void getResult() {
      try {
        ended.get();
      } catch (ExecutionException | InterruptedException e) {
        throw LanceFlightException.from(e);
      }
    }
  }
}
