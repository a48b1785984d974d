package io.lanceflight.trino;

import io.airlift.slice.Slice;
import io.lanceflight.FragmentWriter;
import io.lanceflight.LanceFlightClient;
import io.trino.spi.Page;
import io.trino.spi.connector.ConnectorPageSink;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.types.pojo.Schema;

/** Stages one writer's pages. Nothing is visible until the coordinator commits. */
final class UploadPageSink implements ConnectorPageSink {
  private final LanceFlightClient client;
  private final LanceWrite write;
  private final Schema schema;
  private final String upload;
  private FragmentWriter writer;
  private long bytes;

  UploadPageSink(LanceFlightClient client, LanceWrite write) {
    this.client = client;
    this.write = write;
    schema = write.schema();
    upload = write.newUploadName();
  }

  @Override
  public CompletableFuture<?> appendPage(Page page) {
    Failures.run(
        () -> {
          if (writer == null) {
            writer = write.open(client, upload);
          }
          try (VectorSchemaRoot root = VectorSchemaRoot.create(schema, client.allocator())) {
            for (int channel = 0; channel < page.getChannelCount(); channel++) {
              Vectors.fill(
                  root.getVector(channel), write.types().get(channel), page.getBlock(channel));
            }
            root.setRowCount(page.getPositionCount());
            writer.write(root);
          }
        });
    bytes += page.getSizeInBytes();
    return NOT_BLOCKED;
  }

  @Override
  public long getCompletedBytes() {
    return bytes;
  }

  @Override
  public CompletableFuture<Collection<Slice>> finish() {
    if (writer == null) {
      return CompletableFuture.completedFuture(List.of());
    }
    try (FragmentWriter closing = writer) {
      List<Slice> staged =
          Failures.translate(closing::finish).stream().map(LanceWrite::encode).toList();
      if (Failures.translate(() -> write.isAborted(client))) {
        abort();
      }
      return CompletableFuture.completedFuture(staged);
    }
  }

  @Override
  public void abort() {
    if (writer == null) {
      return;
    }
    // Trino stops a task by interrupting it, which would end these calls too.
    boolean interrupted = Thread.interrupted();
    try {
      writer.close();
      Failures.run(() -> write.abortWriter(client, upload));
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }
}
