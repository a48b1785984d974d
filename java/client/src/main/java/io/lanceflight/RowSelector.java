package io.lanceflight;

import java.util.List;
import java.util.Map;

/** Chooses rows. Listed rows come back in the order given, repeats included. */
public final class RowSelector {
  final Map<String, Object> keys;

  private RowSelector(Map<String, Object> keys) {
    this.keys = keys;
  }

  public static RowSelector all() {
    return new RowSelector(Map.of());
  }

  /** By position among the live rows. */
  public static RowSelector indices(List<Long> indices) {
    return new RowSelector(Map.of("indices", List.copyOf(indices)));
  }

  /** By {@code _rowid}. */
  public static RowSelector ids(List<Long> ids) {
    return new RowSelector(Map.of("ids", Json.unsigned(ids)));
  }

  /** By {@code _rowaddr}. */
  public static RowSelector addresses(List<Long> addresses) {
    return new RowSelector(Map.of("addresses", Json.unsigned(addresses)));
  }

  /** By an SQL predicate. */
  public static RowSelector filter(String predicate) {
    return new RowSelector(Map.of("filter", predicate));
  }

  /** The key that lists the rows, or null if none does. */
  String listKey() {
    return keys.keySet().stream().filter(key -> !key.equals("filter")).findAny().orElse(null);
  }
}
