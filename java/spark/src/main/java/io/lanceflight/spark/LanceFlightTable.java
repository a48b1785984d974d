package io.lanceflight.spark;

import java.util.Set;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** A dataset. Every scan of one table reads the same version. */
final class LanceFlightTable implements SupportsRead, SupportsWrite {
  private final Options options;
  private final StructType schema;
  private Snapshot snapshot;

  /** The snapshot is null if the schema is the user's; the first scan then opens one. */
  LanceFlightTable(Options options, StructType schema, Snapshot snapshot) {
    this.options = options;
    this.schema = schema;
    this.snapshot = snapshot;
  }

  @Override
  public String name() {
    return options.dataset();
  }

  // Spark 4 deprecates this, and Spark 3.5 requires it.
  @SuppressWarnings("deprecation")
  @Override
  public StructType schema() {
    return schema;
  }

  @Override
  public Set<TableCapability> capabilities() {
    return Set.of(
        TableCapability.BATCH_READ,
        TableCapability.BATCH_WRITE,
        TableCapability.STREAMING_WRITE,
        TableCapability.TRUNCATE);
  }

  @Override
  public synchronized ScanBuilder newScanBuilder(CaseInsensitiveStringMap scanOptions) {
    Options merged = options.with(scanOptions);
    if (snapshot == null || !snapshot.options().equals(merged)) {
      snapshot = Snapshot.open(merged);
    }
    return new Pushdown(snapshot, schema);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return new DatasetWrite.Builder(options.with(info.options()), info);
  }
}
