package io.lanceflight;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VariableWidthFieldVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.VectorUnloader;
import org.apache.arrow.vector.ipc.message.ArrowRecordBatch;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.arrow.vector.util.TransferPair;

/**
 * The rest of a scan of bytes that met a row too large for a message. It scans descriptors instead,
 * and fetches each blob in pieces.
 */
final class RowByRowScan implements AutoCloseable {
  final ScanReader descriptors;
  private final LanceFlightClient client;
  private final Map<String, Object> pin;
  private int nextRow;

  RowByRowScan(LanceFlightClient client, Map<String, Object> ticket) {
    this.client = client;
    descriptors =
        new ScanReader(client, Json.with(ticket, "blobs", "descriptors", "with_row_address", true));
    pin =
        Json.with(
            Map.of(),
            "dataset",
            ticket.get("dataset"),
            "version",
            ticket.get("version"),
            "snapshot",
            ticket.get("snapshot"));
  }

  /** False if a blob is inside another column, where descriptors cannot stand in for it. */
  boolean canGive(Schema schema) throws IOException {
    List<Field> described = descriptors.getVectorSchemaRoot().getSchema().getFields();
    return schema.getFields().stream().allMatch(f -> BlobField.isBlob(f) || described.contains(f));
  }

  /** Returns the next row as a batch of that schema, or null at the end. */
  ArrowRecordBatch next(Schema schema) throws IOException {
    VectorSchemaRoot batch = descriptors.getVectorSchemaRoot();
    while (nextRow >= batch.getRowCount()) {
      nextRow = 0;
      if (!descriptors.loadNextBatch()) {
        return null;
      }
    }
    int row = nextRow++;
    long address = ((Number) batch.getVector("_rowaddr").getObject(row)).longValue();
    List<FieldVector> columns = new ArrayList<>();
    try {
      for (Field field : schema.getFields()) {
        if (BlobField.isBlob(field)) {
          FieldVector blob = field.createVector(client.allocator());
          columns.add(blob);
          fetch((VariableWidthFieldVector) blob, address);
        } else {
          TransferPair value = batch.getVector(field.getName()).getTransferPair(client.allocator());
          columns.add((FieldVector) value.getTo());
          value.splitAndTransfer(row, 1);
        }
      }
      return new VectorUnloader(new VectorSchemaRoot(schema, columns, 1)).getRecordBatch();
    } finally {
      columns.forEach(FieldVector::close);
    }
  }

  private void fetch(VariableWidthFieldVector column, long address) {
    Map<String, Object> ticket = Json.with(pin, "column", column.getName());
    try (BlobReader blobs =
        new BlobReader(client, ticket, "addresses", Json.unsigned(List.of(address)))) {
      byte[] payload = blobs.iterator().next().data();
      column.allocateNew(payload == null ? 1 : payload.length + 1L, 1);
      if (payload != null) {
        column.setSafe(0, payload);
      }
      column.setValueCount(1);
    }
  }

  @Override
  public void close() throws IOException {
    descriptors.close();
  }
}
