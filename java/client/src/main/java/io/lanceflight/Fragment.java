package io.lanceflight;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;

/** The workers' half of a distributed write. {@link Dataset#commit} is the other. */
public final class Fragment {
  private Fragment() {}

  /** Stages the rows of a root. */
  public static List<FragmentMetadata> create(
      LanceFlightClient client, String dataset, VectorSchemaRoot root, WriteParams params) {
    return List.of(Put.staged(Put.sendRoot(client, Put.named(params.command(dataset)), root)));
  }

  /** Stages all that a reader holds. If the reader fails, nothing stays staged. */
  public static List<FragmentMetadata> create(
      LanceFlightClient client, String dataset, ArrowReader reader, WriteParams params) {
    try (FragmentWriter writer =
        new FragmentWriter(client, dataset, reader.getVectorSchemaRoot().getSchema(), params)) {
      while (reader.loadNextBatch()) {
        writer.write(reader.getVectorSchemaRoot());
      }
      return writer.finish();
    } catch (IOException e) {
      throw LanceFlightException.from(e);
    }
  }

  /**
   * Frees staged fragments, so that they can never be committed. Those that are committed already
   * stay.
   */
  public static void abort(
      LanceFlightClient client, String dataset, List<FragmentMetadata> fragments) {
    if (!fragments.isEmpty()) {
      client.action("abort", Map.of("dataset", dataset, "uploads", uploads(fragments)));
    }
  }

  static List<String> uploads(List<FragmentMetadata> fragments) {
    return fragments.stream().map(FragmentMetadata::upload).toList();
  }
}
