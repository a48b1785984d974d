package io.lanceflight.spark;

import io.lanceflight.ScanOptions;
import io.lanceflight.ScanSplit;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalInt;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.read.Batch;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/** A read of one version, with a partition for each of the server's endpoints. */
final class DatasetScan implements Scan, Batch {
  private final Snapshot snapshot;
  private final StructType columns;
  private final String filter;
  private final OptionalInt limit;
  private InputPartition[] partitions;

  /** An empty filter selects every row. */
  DatasetScan(Snapshot snapshot, StructType columns, String filter, OptionalInt limit) {
    this.snapshot = snapshot;
    this.columns = columns;
    this.filter = filter;
    this.limit = limit;
  }

  @Override
  public StructType readSchema() {
    return columns;
  }

  @Override
  public String description() {
    return "lance-flight version "
        + snapshot.version()
        + (filter.isEmpty() ? "" : ", filter: " + filter)
        + (limit.isEmpty() ? "" : ", limit: " + limit.getAsInt());
  }

  @Override
  public Batch toBatch() {
    return this;
  }

  @Override
  public ColumnarSupportMode columnarSupportMode() {
    return ColumnarSupportMode.SUPPORTED;
  }

  /** Spark asks once for each copy that it makes of the plan. */
  @Override
  public synchronized InputPartition[] planInputPartitions() {
    if (partitions == null) {
      partitions =
          snapshot.split(request()).stream().map(Endpoint::new).toArray(InputPartition[]::new);
    }
    return partitions;
  }

  private ScanOptions request() {
    List<String> names = new ArrayList<>(List.of(columns.fieldNames()));
    ScanOptions.Builder scan = ScanOptions.builder().portable(true).blobs(snapshot.blobs());
    scan.withRowId(names.remove(Snapshot.ROW_ID));
    // A count needs no column, and addresses are the one that is not read from the store.
    scan.withRowAddress(names.remove(Snapshot.ROW_ADDRESS) || columns.fields().length == 0);
    scan.columns(names);
    if (!filter.isEmpty()) {
      scan.filter(filter);
    }
    limit.ifPresent(scan::limit);
    snapshot.options().number("batch_bytes").ifPresent(scan::batchBytes);
    snapshot.options().number("expires_in_seconds").ifPresent(scan::expiresInSeconds);
    return scan.build();
  }

  @Override
  public PartitionReaderFactory createReaderFactory() {
    return new Readers(snapshot.replicas(), columns);
  }

  private record Endpoint(ScanSplit split) implements InputPartition {}

  private record Readers(Replicas replicas, StructType columns) implements PartitionReaderFactory {
    @Override
    public boolean supportColumnarReads(InputPartition partition) {
      return true;
    }

    @Override
    public PartitionReader<ColumnarBatch> createColumnarReader(InputPartition partition) {
      return new EndpointReader(replicas.connectForTask(), ((Endpoint) partition).split, columns);
    }

    @Override
    public PartitionReader<InternalRow> createReader(InputPartition partition) {
      throw new UnsupportedOperationException("lance-flight is read in columns");
    }
  }
}
