package io.lanceflight.spark;

import io.lanceflight.Dataset;
import io.lanceflight.LanceFlightClient;
import io.lanceflight.ScanOptions;
import io.lanceflight.ScanOptions.BlobForm;
import io.lanceflight.ScanSplit;
import java.util.List;
import java.util.Optional;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.spark.sql.types.StructType;

/**
 * The version that a DataFrame reads.
 *
 * @param id tells it from the version of that number in a dataset that was made again
 * @param schema the columns as Spark sees them
 * @param stored the columns as the server's filters see them
 */
record Snapshot(
    Options options, Replicas replicas, long version, String id, StructType schema, Schema stored) {
  static final String ROW_ID = "_rowid";
  static final String ROW_ADDRESS = "_rowaddr";

  static Snapshot open(Options options) {
    Replicas replicas = Replicas.of(options);
    BlobForm blobs = blobs(options);
    return replicas.call(
        client -> {
          Dataset dataset = chosenVersion(client, options);
          ScanOptions.Builder scan =
              ScanOptions.builder()
                  .withRowId(options.flag("with_row_id"))
                  .withRowAddress(options.flag("with_row_address"));
          Schema stored = dataset.getSchema(scan.build());
          Schema portable = dataset.getSchema(scan.blobs(blobs).portable(true).build());
          StructType schema = SparkTypes.of(portable.getFields(), blobs);
          return new Snapshot(
              options, replicas, dataset.version(), dataset.snapshot(), schema, stored);
        });
  }

  private static Dataset chosenVersion(LanceFlightClient client, Options options) {
    Optional<Long> version = options.number("version");
    Optional<String> tag = options.text("tag");
    if (version.isPresent() && tag.isPresent()) {
      throw new IllegalArgumentException("give at most one of \"version\" and \"tag\"");
    }
    if (version.isPresent()) {
      return Dataset.open(client, options.dataset(), version.get());
    }
    return tag.isPresent()
        ? Dataset.openTag(client, options.dataset(), tag.get())
        : Dataset.open(client, options.dataset());
  }

  private static BlobForm blobs(Options options) {
    return options.choice("blobs", BlobForm.class).orElse(BlobForm.DESCRIPTORS);
  }

  BlobForm blobs() {
    return blobs(options);
  }

  List<ScanSplit> split(ScanOptions scan) {
    Optional<Integer> most =
        options.number("max_endpoints").map(n -> (int) Math.min(n, Integer.MAX_VALUE));
    return replicas.call(
        client -> {
          Dataset dataset = Dataset.open(client, options.dataset(), version);
          if (!dataset.snapshot().equals(id)) {
            throw new IllegalStateException(
                "VERSION_NOT_FOUND: " + dataset + " was dropped and made again; load it again");
          }
          return most.isPresent() ? dataset.split(scan, most.get()) : dataset.split(scan);
        });
  }
}
