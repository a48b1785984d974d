package io.lanceflight.spark;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.SupportsPushDownLimit;
import org.apache.spark.sql.connector.read.SupportsPushDownRequiredColumns;
import org.apache.spark.sql.connector.read.SupportsPushDownV2Filters;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Collects the columns, conditions and limit that Spark leaves to the server. */
final class Pushdown
    implements SupportsPushDownRequiredColumns, SupportsPushDownV2Filters, SupportsPushDownLimit {
  /** Well within what the server takes, as every ticket repeats the filter. */
  private static final int MAX_FILTER_CHARS = 1 << 19;

  private final Snapshot snapshot;
  private final List<Predicate> pushed = new ArrayList<>();
  private final List<String> conditions = new ArrayList<>();
  private StructType columns;
  private OptionalInt limit = OptionalInt.empty();

  Pushdown(Snapshot snapshot, StructType columns) {
    this.snapshot = snapshot;
    this.columns = columns;
    Arrays.stream(columns.fields()).forEach(this::checkColumn);
    // The line break ends a comment.
    snapshot.options().text("filter").ifPresent(text -> conditions.add("(" + text + "\n)"));
  }

  private void checkColumn(StructField wanted) {
    String type = wanted.dataType().catalogString();
    if (Arrays.stream(snapshot.schema().fields())
        .noneMatch(
            f -> f.name().equals(wanted.name()) && f.dataType().catalogString().equals(type))) {
      throw new IllegalArgumentException(
          "the schema given has \"%s\" as %s, but \"%s\" is %s"
              .formatted(
                  wanted.name(),
                  type,
                  snapshot.options().dataset(),
                  snapshot.schema().catalogString()));
    }
  }

  /** Structs are read whole, since their children alone do not tell where they are null. */
  @Override
  public void pruneColumns(StructType required) {
    columns =
        new StructType(
            Arrays.stream(required.fieldNames())
                .map(name -> snapshot.schema().apply(name))
                .toArray(StructField[]::new));
  }

  @Override
  public Predicate[] pushPredicates(Predicate[] predicates) {
    FilterText filters = new FilterText(snapshot.stored(), snapshot.blobs());
    List<Predicate> left = new ArrayList<>();
    int room = MAX_FILTER_CHARS;
    for (Predicate predicate : predicates) {
      Optional<String> text = filters.of(predicate);
      if (text.isPresent() && text.get().length() <= room) {
        room -= text.get().length();
        conditions.add(text.get());
        pushed.add(predicate);
      } else {
        left.add(predicate);
      }
    }
    return left.toArray(Predicate[]::new);
  }

  @Override
  public Predicate[] pushedPredicates() {
    return pushed.toArray(Predicate[]::new);
  }

  @Override
  public boolean pushLimit(int rows) {
    limit = OptionalInt.of(rows);
    return true;
  }

  @Override
  public Scan build() {
    return new DatasetScan(snapshot, columns, String.join(" AND ", conditions), limit);
  }
}
