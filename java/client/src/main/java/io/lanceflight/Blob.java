package io.lanceflight;

import java.io.Serializable;
import java.util.Objects;

/**
 * Bytes for the dataset to own, or a reference to an object elsewhere. The fluent methods return a
 * changed copy.
 */
public final class Blob implements Serializable {
  private static final long serialVersionUID = 1L;

  final byte[] data;
  final String uri;
  final Long position;
  final Long size;
  final String sourceId;

  Blob(byte[] data, String uri, Long position, Long size, String sourceId) {
    this.data = data;
    this.uri = uri;
    this.position = position;
    this.size = size;
    this.sourceId = sourceId;
  }

  /** Keeps the array, without copying it. */
  public static Blob fromBytes(byte[] bytes) {
    return new Blob(Objects.requireNonNull(bytes, "bytes"), null, null, null, null);
  }

  /** The whole object at a URI that the server can reach. */
  public static Blob fromUri(String uri) {
    if (uri.isEmpty()) {
      throw new IllegalArgumentException("a blob's URI cannot be empty");
    }
    return new Blob(null, uri, null, null, null);
  }

  /** {@code size} bytes of the object at a URI, from {@code position}. */
  public static Blob fromUri(String uri, long position, long size) {
    return fromUri(uri).position(position).size(size);
  }

  /** Sets where the range starts. It needs a {@link #size} too. */
  public Blob position(long position) {
    if (uri == null || position < 0) {
      throw new IllegalArgumentException("a position needs a URI, and cannot be negative");
    }
    return new Blob(data, uri, position, size, sourceId);
  }

  /** Sets the range's length. It needs a {@link #position} too. */
  public Blob size(long size) {
    if (uri == null || size <= 0) {
      throw new IllegalArgumentException("a size needs a URI, and must be above zero");
    }
    return new Blob(data, uri, position, size, sourceId);
  }

  /** Declares that rows with this id hold the same object, so that it is stored once. */
  public Blob sourceId(String sourceId) {
    return new Blob(data, uri, position, size, sourceId);
  }
}
