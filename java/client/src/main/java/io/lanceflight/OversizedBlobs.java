package io.lanceflight;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.arrow.vector.BaseIntVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.LargeVarBinaryVector;
import org.apache.arrow.vector.VariableWidthFieldVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.complex.StructVector;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;

/**
 * Sends the large values of top-level blob columns ahead of their rows, in pieces. Closing frees
 * them, once the put has its own copy.
 */
final class OversizedBlobs implements AutoCloseable {
  private static final int OVERSIZED_BYTES = 32 << 20;
  private static final Schema PIECES =
      new Schema(List.of(Field.nullable("piece", ArrowType.LargeBinary.INSTANCE)));

  private final LanceFlightClient client;
  private final Map<String, Object> command;
  private final List<FieldVector> replacements = new ArrayList<>();
  private final List<String> uploads = new ArrayList<>();
  private final Map<List<Object>, String> bySource = new HashMap<>();

  OversizedBlobs(LanceFlightClient client, Map<String, Object> command) {
    this.client = client;
    this.command = command;
  }

  /** Unlike Arrow's own count, this holds past 2 GiB. */
  static long bytesOf(FieldVector vector) {
    if (vector.getValueCount() == 0) {
      return 0;
    }
    if (vector instanceof LargeVarBinaryVector large) {
      return large.getOffsetBuffer().getLong(8L * (large.getLastSet() + 1))
          + 8L * large.getValueCount();
    }
    List<FieldVector> children = vector.getChildrenFromFields();
    return children.isEmpty()
        ? vector.getBufferSize()
        : children.stream().mapToLong(OversizedBlobs::bytesOf).sum();
  }

  static boolean areIn(VectorSchemaRoot root) {
    return root.getFieldVectors().stream().anyMatch(OversizedBlobs::areIn);
  }

  private static boolean areIn(FieldVector column) {
    VariableWidthFieldVector data = dataOf(column);
    if (data == null || bytesOf(data) <= OVERSIZED_BYTES) {
      return false;
    }
    for (int row = 0; row < data.getValueCount(); row++) {
      if (!column.isNull(row) && !data.isNull(row) && data.getValueLength(row) > OVERSIZED_BYTES) {
        return true;
      }
    }
    return false;
  }

  private static VariableWidthFieldVector dataOf(FieldVector column) {
    FieldVector data = column instanceof StructVector struct ? struct.getChild("data") : column;
    return data instanceof VariableWidthFieldVector bytes
            && data.getMinorType().name().endsWith("BINARY")
        ? bytes
        : null;
  }

  /** Returns a view of the root in which each oversized blob is the URI that it was sent under. */
  VectorSchemaRoot lighten(VectorSchemaRoot root) {
    List<Field> fields = new ArrayList<>(root.getSchema().getFields());
    List<FieldVector> vectors = new ArrayList<>(root.getFieldVectors());
    for (int i = 0; i < fields.size(); i++) {
      Field field = fields.get(i);
      if (areIn(vectors.get(i)) && isBlobColumn(field)) {
        fields.set(i, BlobField.create(field.getName(), field.isNullable(), field.getMetadata()));
        vectors.set(i, replace(vectors.get(i), fields.get(i)));
      }
    }
    return replacements.isEmpty()
        ? root
        : new VectorSchemaRoot(
            new Schema(fields, root.getSchema().getCustomMetadata()), vectors, root.getRowCount());
  }

  private boolean isBlobColumn(Field field) {
    if (BlobField.isBlob(field)
        || (command.get("blob_columns") instanceof List<?> named
            && named.contains(field.getName()))) {
      return true;
    }
    try {
      return ((List<?>)
              client
                  .action("describe", Map.of("dataset", command.get("dataset")))
                  .get("blob_columns"))
          .contains(field.getName());
    } catch (LanceFlightException e) {
      if (e.reason() == Reason.DATASET_NOT_FOUND) {
        return false;
      }
      throw e;
    }
  }

  private FieldVector replace(FieldVector column, Field field) {
    StructVector replacement = (StructVector) field.createVector(client.allocator());
    replacements.add(replacement);
    replacement.allocateNew();
    VariableWidthFieldVector data = dataOf(column);
    for (int row = 0; row < column.getValueCount(); row++) {
      Blob blob =
          column.isNull(row)
              ? null
              : new Blob(
                  data.isNull(row) ? null : data.get(row),
                  text(column, "uri", row),
                  number(column, "position", row),
                  number(column, "size", row),
                  text(column, "source_id", row));
      if (blob != null && (blob.data == null) == (blob.uri == null)) {
        throw new LanceFlightException(
            Reason.BAD_BLOB,
            "column "
                + field.getName()
                + ", row "
                + row
                + ": a blob has exactly one of data and uri",
            null);
      }
      if (blob != null && blob.data != null && blob.data.length > OVERSIZED_BYTES) {
        String uri = blob.sourceId == null ? send(blob.data) : sendOnce(blob);
        blob = Blob.fromUri(uri).sourceId(blob.sourceId);
      }
      BlobArray.set(replacement, row, blob);
    }
    replacement.setValueCount(column.getValueCount());
    return replacement;
  }

  private static FieldVector childAt(FieldVector column, String name, int row) {
    FieldVector child = column instanceof StructVector struct ? struct.getChild(name) : null;
    return child == null || child.isNull(row) ? null : child;
  }

  private static String text(FieldVector column, String name, int row) {
    FieldVector child = childAt(column, name, row);
    return child == null ? null : child.getObject(row).toString();
  }

  private static Long number(FieldVector column, String name, int row) {
    return childAt(column, name, row) instanceof BaseIntVector numbers
        ? numbers.getValueAsLong(row)
        : null;
  }

  private String sendOnce(Blob blob) {
    return bySource.computeIfAbsent(
        List.of(blob.sourceId, blob.data.length), key -> send(blob.data));
  }

  private String send(byte[] payload) {
    Map<String, Object> putBlob =
        Put.named(
            Map.of(
                "op",
                "put_blob",
                "dataset",
                command.get("dataset"),
                "expect_bytes",
                payload.length));
    uploads.add((String) putBlob.get("upload"));
    Put.Source pieces =
        sink -> {
          for (long start = 0; start < payload.length; start += Put.BATCH_BYTES) {
            try (VectorSchemaRoot root = VectorSchemaRoot.create(PIECES, client.allocator())) {
              ((LargeVarBinaryVector) root.getVector(0))
                  .setSafe(
                      0,
                      payload,
                      (int) start,
                      (int) Math.min(Put.BATCH_BYTES, payload.length - start));
              root.setRowCount(1);
              sink.accept(root);
            }
          }
        };
    return (String) Put.send(client, putBlob, PIECES, pieces).get("uri");
  }

  @Override
  public void close() {
    replacements.forEach(FieldVector::close);
    try {
      if (!uploads.isEmpty()) {
        client.action("abort", Map.of("dataset", command.get("dataset"), "uploads", uploads));
      }
    } catch (LanceFlightException ignored) {
      // They expire by themselves, and the put's own outcome is what the caller must see.
    }
  }
}
