import io.lanceflight.BlobArray;
import io.lanceflight.BlobReader;
import io.lanceflight.ConnectionOptions;
import io.lanceflight.Dataset;
import io.lanceflight.LanceFlightClient;
import io.lanceflight.RowSelector;
import io.lanceflight.WriteParams;
import java.nio.file.Path;
import org.apache.arrow.vector.VectorSchemaRoot;

/**
 * Copies blob columns into the dataset "java". Arguments: URL TOKEN CA, then pairs of DATASET
 * COLUMN.
 */
public final class Interop {
  private Interop() {}

  public static void main(String[] args) {
    ConnectionOptions options =
        ConnectionOptions.builder(args[0])
            .withToken(args[1])
            .withTrustedCertificates(Path.of(args[2]))
            .build();
    try (LanceFlightClient client = LanceFlightClient.connect(options)) {
      BlobArray.Builder all = BlobArray.builder();
      for (int i = 3; i < args.length; i += 2) {
        try (BlobReader reader =
            Dataset.open(client, args[i]).readBlobs(RowSelector.all(), args[i + 1])) {
          reader.forEach(payload -> all.add(payload.data()));
        }
      }
      try (BlobArray array = all.build(client.allocator())) {
        Dataset.write(
            client, "java", VectorSchemaRoot.of(array.toVector()), WriteParams.builder().build());
      }
    }
  }
}
