package io.lanceflight;

import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import org.apache.arrow.vector.LargeVarBinaryVector;
import org.apache.arrow.vector.UInt8Vector;
import org.apache.arrow.vector.VectorSchemaRoot;

/**
 * The payloads of selected rows, in order and as they arrive. It can be iterated once, and must be
 * closed.
 */
public final class BlobReader implements Iterable<BlobReader.Payload>, AutoCloseable {
  /**
   * One row's blob.
   *
   * @param data null for a null blob
   */
  public record Payload(long rowAddress, byte[] data) {}

  private static final int MAX_LISTED_ROWS = 1 << 16;
  private static final int MAX_ARRAY_BYTES = Integer.MAX_VALUE - 8;

  private final LanceFlightClient client;
  private final Map<String, Object> ticket;
  private final String listKey;
  private final List<?> rows;
  private ResumingStream stream;
  private VectorSchemaRoot batch;
  private int inBatch;
  private int delivered;

  BlobReader(LanceFlightClient client, Map<String, Object> ticket, String listKey, List<?> rows) {
    this.client = client;
    this.ticket = Json.with(ticket, "op", "read_blobs", "chunk_bytes", Put.BATCH_BYTES);
    this.listKey = listKey;
    this.rows = rows;
  }

  @Override
  public Iterator<Payload> iterator() {
    return new Iterator<>() {
      @Override
      public boolean hasNext() {
        return delivered < rows.size();
      }

      @Override
      public Payload next() {
        if (!hasNext()) {
          throw new NoSuchElementException();
        }
        Payload payload = assemble();
        delivered++;
        return payload;
      }
    };
  }

  /**
   * A resumed call sends the unfinished blob from its start again, so each chunk is placed by its
   * offset.
   */
  private Payload assemble() {
    byte[] whole = null;
    while (true) {
      int row = nextChunk();
      long address = number("row_address", row);
      LargeVarBinaryVector data = (LargeVarBinaryVector) batch.getVector("data");
      if (data.isNull(row)) {
        return new Payload(address, null);
      }
      long size = number("size", row);
      if (size > MAX_ARRAY_BYTES) {
        throw new LanceFlightException(
            Reason.TOO_LARGE,
            "a blob of " + size + " bytes fits no array; read it in parts with takeBlobs",
            null);
      }
      whole = whole == null ? new byte[(int) size] : whole;
      int offset = (int) number("offset", row);
      int length = data.getValueLength(row);
      data.getDataBuffer()
          .getBytes(data.getOffsetBuffer().getLong(8L * row), whole, offset, length);
      if (offset + length == size) {
        return new Payload(address, whole);
      }
    }
  }

  private long number(String column, int row) {
    return ((UInt8Vector) batch.getVector(column)).get(row);
  }

  private int nextChunk() {
    while (batch == null || inBatch == batch.getRowCount()) {
      if (stream == null) {
        stream =
            new ResumingStream(
                client,
                () ->
                    Json.with(
                        ticket,
                        listKey,
                        rows.subList(
                            delivered, Math.min(rows.size(), delivered + MAX_LISTED_ROWS))));
      }
      batch = null;
      inBatch = 0;
      if (stream.next()) {
        batch = stream.current().getRoot();
      } else {
        close();
      }
    }
    return inBatch++;
  }

  @Override
  public void close() {
    if (stream != null) {
      stream.close();
    }
    stream = null;
    batch = null;
  }
}
