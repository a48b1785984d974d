package io.lanceflight;

import java.io.InputStream;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/**
 * One blob of one version, read like a file. Threads may share it only for the methods that ignore
 * the cursor.
 */
public final class BlobFile implements AutoCloseable {
  private static final int READ_AHEAD_BYTES = 256 << 10;

  private final LanceFlightClient client;
  private final Map<String, Object> column;
  private final List<Object> address;
  private volatile long size;
  private long cursor;
  private byte[] window = new byte[0];
  private long windowStart;

  /** The size is negative for a reference to a whole object, which does not record it. */
  BlobFile(LanceFlightClient client, Map<String, Object> column, long address, long size) {
    this.client = client;
    this.column = column;
    this.address = Json.unsigned(List.of(address));
    this.size = size;
  }

  public long size() {
    if (size < 0) {
      size = objectUrl().length();
    }
    return size;
  }

  public long tell() {
    return cursor;
  }

  /** Moves the cursor. At or past the end, reads return nothing. */
  public void seek(long position) {
    if (position < 0) {
      throw new IllegalArgumentException("cannot seek to " + position);
    }
    cursor = position;
  }

  /** Reads from the cursor to the end. */
  public byte[] read() {
    if (size() - cursor > Integer.MAX_VALUE) {
      throw new LanceFlightException(
          Reason.TOO_LARGE, "the rest of the blob fits no array; read it in parts", null);
    }
    return read(Integer.MAX_VALUE);
  }

  /** Reads that many bytes from the cursor, or fewer at the end. */
  public byte[] read(int length) {
    if (length < 0) {
      throw new IllegalArgumentException("cannot read " + length + " bytes");
    }
    int count = (int) Math.max(0, Math.min(length, size() - cursor));
    byte[] bytes = count >= READ_AHEAD_BYTES ? readRange(cursor, count) : fromWindow(count);
    cursor += count;
    return bytes;
  }

  private byte[] fromWindow(int count) {
    byte[] bytes = new byte[count];
    if (count > 0) {
      if (cursor < windowStart || cursor + count > windowStart + window.length) {
        window = readRange(cursor, (int) Math.min(READ_AHEAD_BYTES, size() - cursor));
        windowStart = cursor;
      }
      System.arraycopy(window, (int) (cursor - windowStart), bytes, 0, count);
    }
    return bytes;
  }

  /** Reads exactly that range, which must fit the blob, and leaves the cursor alone. */
  public byte[] readRange(long offset, int length) {
    Map<String, Object> ticket =
        Json.with(column, "ranges", List.of(List.of(offset, (long) length)));
    try (BlobReader reader = new BlobReader(client, ticket, "addresses", address)) {
      return reader.iterator().next().data();
    }
  }

  /** A stream that shares this file's cursor, for libraries such as ImageIO. */
  public InputStream asInputStream() {
    return new InputStream() {
      @Override
      public int read() {
        byte[] one = BlobFile.this.read(1);
        return one.length == 0 ? -1 : Byte.toUnsignedInt(one[0]);
      }

      @Override
      public int read(byte[] target, int offset, int length) {
        Objects.checkFromIndexSize(offset, length, target.length);
        byte[] bytes = BlobFile.this.read(length);
        System.arraycopy(bytes, 0, target, offset, bytes.length);
        return bytes.length == 0 && length > 0 ? -1 : bytes.length;
      }
    };
  }

  /** A URL that serves the blob alone, for an hour. */
  public Optional<BlobUrl> signedUrl() {
    return signedUrl(Duration.ofHours(1));
  }

  /** A URL that serves the blob alone. */
  public Optional<BlobUrl> signedUrl(Duration validFor) {
    return signedUrl(validFor, true);
  }

  /** Unless {@code exact}, the URL may open the whole object, other rows' data included. */
  public Optional<BlobUrl> signedUrl(Duration validFor, boolean exact) {
    return url(
        "signed_url",
        Json.with(column, "expires_in_seconds", validFor.toSeconds(), "exact", exact));
  }

  /** A URL that serves the image scaled to fit a square of 16 to 2048 pixels, for an hour. */
  public Optional<BlobUrl> thumbnailUrl(int pixels) {
    return thumbnailUrl(pixels, Duration.ofHours(1));
  }

  /** A blob that cannot be scaled is served as it is. */
  public Optional<BlobUrl> thumbnailUrl(int pixels, Duration validFor) {
    return url(
        "signed_url",
        Json.with(column, "expires_in_seconds", validFor.toSeconds(), "thumbnail", pixels));
  }

  /** A URL for an object that anyone can read, if this is in one. */
  public Optional<BlobUrl> publicUrl() {
    return url("public_url", column);
  }

  /** The store's own address of the object that holds the blob. */
  public BlobUrl objectUrl() {
    return url("object_url", column).orElseThrow();
  }

  private Optional<BlobUrl> url(String action, Map<String, Object> body) {
    List<?> urls =
        (List<?>) client.action(action, Json.with(body, "addresses", address)).get("urls");
    return Optional.ofNullable((Map<?, ?>) urls.get(0))
        .map(
            entry ->
                new BlobUrl(
                    (String) entry.get("url"),
                    (Long) entry.get("offset"),
                    (Long) entry.get("length"),
                    (Boolean) entry.get("whole")));
  }

  /** Frees what was read ahead. Nothing else is held between calls. */
  @Override
  public void close() {
    window = new byte[0];
  }
}
