package io.lanceflight;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.List;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.LargeVarBinaryVector;
import org.apache.arrow.vector.UInt8Vector;
import org.apache.arrow.vector.VarCharVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.complex.StructVector;

/** The values of a blob column. It holds Arrow memory until it is closed. */
public final class BlobArray implements AutoCloseable {
  private final StructVector vector;

  private BlobArray(StructVector vector) {
    this.vector = vector;
  }

  public static Builder builder() {
    return new Builder();
  }

  /** A null element is a null blob, here and in the other factories. */
  public static BlobArray fromBytes(BufferAllocator allocator, List<byte[]> values) {
    Builder builder = builder();
    values.forEach(builder::add);
    return builder.build(allocator);
  }

  public static BlobArray fromUris(BufferAllocator allocator, List<String> uris) {
    Builder builder = builder();
    uris.forEach(builder::add);
    return builder.build(allocator);
  }

  public static BlobArray fromBlobs(BufferAllocator allocator, List<Blob> blobs) {
    Builder builder = builder();
    blobs.forEach(builder::add);
    return builder.build(allocator);
  }

  /**
   * Sets one row of a {@link BlobField}'s vector to a blob or to null. Set rows in rising order, as
   * in any Arrow vector.
   */
  public static void set(StructVector vector, int row, Blob blob) {
    if (blob == null) {
      vector.setNull(row);
      return;
    }
    if ((blob.position == null) != (blob.size == null)) {
      throw new IllegalArgumentException(
          "row " + row + ": a blob's range needs both a position and a size");
    }
    vector.setIndexDefined(row);
    if (blob.data != null) {
      vector.getChild("data", LargeVarBinaryVector.class).setSafe(row, blob.data);
    } else {
      vector.getChild("uri", VarCharVector.class).setSafe(row, blob.uri.getBytes(UTF_8));
    }
    if (blob.position != null) {
      vector.getChild("position", UInt8Vector.class).setSafe(row, blob.position);
      vector.getChild("size", UInt8Vector.class).setSafe(row, blob.size);
    }
    if (blob.sourceId != null) {
      vector.getChild("source_id", VarCharVector.class).setSafe(row, blob.sourceId.getBytes(UTF_8));
    }
  }

  public int size() {
    return vector.getValueCount();
  }

  /** The array's own vector. Closing either frees both. */
  public StructVector toVector() {
    return vector;
  }

  @Override
  public void close() {
    vector.close();
  }

  /** Collects values on the heap. A null argument to {@code add} is a null blob. */
  public static final class Builder {
    private final List<Blob> blobs = new ArrayList<>();

    private Builder() {}

    public Builder add(byte[] bytes) {
      return add(bytes == null ? null : Blob.fromBytes(bytes));
    }

    public Builder add(String uri) {
      return add(uri == null ? null : Blob.fromUri(uri));
    }

    public Builder add(Blob blob) {
      blobs.add(blob);
      return this;
    }

    public Builder addNull() {
      return add((Blob) null);
    }

    public BlobArray build(BufferAllocator allocator) {
      StructVector vector = (StructVector) BlobField.nullable("blob").createVector(allocator);
      try {
        fill(vector);
      } catch (RuntimeException e) {
        vector.close();
        throw e;
      }
      return new BlobArray(vector);
    }

    /**
     * Replaces a {@link BlobField} column of a root by these values, and sets the root's row count
     * to theirs.
     */
    public void fill(VectorSchemaRoot root, String column) {
      FieldVector vector = root.getVector(column);
      if (!(vector instanceof StructVector struct) || struct.getChild("source_id") == null) {
        throw new IllegalArgumentException("the root has no BlobField named " + column);
      }
      fill(struct);
      root.setRowCount(blobs.size());
    }

    void fill(StructVector vector) {
      vector.setInitialCapacity(blobs.size());
      vector.allocateNew();
      for (int row = 0; row < blobs.size(); row++) {
        set(vector, row, blobs.get(row));
      }
      vector.setValueCount(blobs.size());
    }
  }
}
