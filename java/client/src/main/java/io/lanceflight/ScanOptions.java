package io.lanceflight;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;

/** What a scan reads: by default every row and column, with blobs as descriptors. */
public final class ScanOptions {
  /** What the blob columns of a result hold. */
  public enum BlobForm {
    DESCRIPTORS,
    BYTES,
    URLS,
    SOURCE
  }

  final Map<String, Object> keys;

  private ScanOptions(Map<String, Object> keys) {
    this.keys = keys;
  }

  public static Builder builder() {
    return new Builder();
  }

  /** Builds {@link ScanOptions}. */
  public static final class Builder {
    private final Map<String, Object> keys = new LinkedHashMap<>();
    private RowSelector rows = RowSelector.all();

    public Builder() {}

    private Builder set(String key, Object value) {
      keys.put(key, value);
      return this;
    }

    /** A dotted name is a child of a struct. */
    public Builder columns(List<String> columns) {
      return set("columns", List.copyOf(columns));
    }

    public Builder rows(RowSelector rows) {
      this.rows = rows;
      return this;
    }

    public Builder filter(String predicate) {
      return rows(RowSelector.filter(predicate));
    }

    /** Gives the nearest of the rows that pass the filter, with their {@code _distance}. */
    public Builder nearest(Query query) {
      return set("nearest", query.keys);
    }

    /** Draws that many of the rows evenly. */
    public Builder sample(long rows) {
      // A scan that is resumed must draw the same rows.
      return sample(rows, ThreadLocalRandom.current().nextLong(Long.MAX_VALUE));
    }

    /** As {@link #sample(long)}. One seed gives the same rows of one version. */
    public Builder sample(long rows, long seed) {
      return set("sample", rows).set("seed", Long.toUnsignedString(seed));
    }

    public Builder limit(long rows) {
      return set("limit", rows);
    }

    public Builder offset(long rows) {
      return set("offset", rows);
    }

    public Builder blobs(BlobForm form) {
      return set("blobs", WriteParams.word(form));
    }

    public Builder withRowId(boolean with) {
      return set("with_row_id", with);
    }

    public Builder withRowAddress(boolean with) {
      return set("with_row_address", with);
    }

    /** Gives only the types that Spark and SQL engines accept. */
    public Builder portable(boolean portable) {
      return set("portable", portable);
    }

    public Builder batchBytes(long bytes) {
      return set("batch_bytes", bytes);
    }

    /** How long the URLs of {@link BlobForm#URLS} work. */
    public Builder expiresInSeconds(long seconds) {
      return set("expires_in_seconds", seconds);
    }

    /** Has those URLs serve images scaled to fit a square of 16 to 2048 pixels. */
    public Builder thumbnail(int pixels) {
      return set("thumbnail", pixels);
    }

    public ScanOptions build() {
      Map<String, Object> all = Json.with(keys, "op", "scan");
      all.putAll(rows.keys);
      return new ScanOptions(all);
    }
  }
}
