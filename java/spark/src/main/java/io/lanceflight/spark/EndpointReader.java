package io.lanceflight.spark;

import io.lanceflight.LanceFlightClient;
import io.lanceflight.ScanSplit;
import java.io.IOException;
import java.util.Arrays;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/** Hands one endpoint's batches to Spark as they arrived. It closes its client. */
final class EndpointReader implements PartitionReader<ColumnarBatch> {
  private final LanceFlightClient client;
  private final ArrowReader batches;
  private final StructType columns;
  private ColumnarBatch batch;
  private boolean closed;

  EndpointReader(LanceFlightClient client, ScanSplit split, StructType columns) {
    this.client = client;
    this.columns = columns;
    batches = client.read(split);
  }

  @Override
  public boolean next() throws IOException {
    if (!batches.loadNextBatch()) {
      return false;
    }
    VectorSchemaRoot root = batches.getVectorSchemaRoot();
    ColumnVector[] vectors =
        Arrays.stream(columns.fields())
            .map(field -> new ArrowColumn(field.dataType(), root.getVector(field.name())))
            .toArray(ColumnVector[]::new);
    batch = new ColumnarBatch(vectors, root.getRowCount());
    return true;
  }

  @Override
  public ColumnarBatch get() {
    return batch;
  }

  @Override
  public void close() throws IOException {
    if (!closed) {
      closed = true;
      try (client) {
        batches.close();
      }
    }
  }
}
