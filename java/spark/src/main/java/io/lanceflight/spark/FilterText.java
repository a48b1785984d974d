package io.lanceflight.spark;

import io.lanceflight.BlobField;
import io.lanceflight.ScanOptions.BlobForm;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.stream.Collectors;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Literal;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.filter.Predicate;

/**
 * Writes Spark's predicates in the server's filter language. The result is empty unless it is true,
 * false and null for just the same rows.
 */
final class FilterText {
  private static final int MAX_DEPTH = 40;

  private record Column(String text, ArrowType type) {}

  private final Schema stored;
  private final BlobForm blobs;

  FilterText(Schema stored, BlobForm blobs) {
    this.stored = stored;
    this.blobs = blobs;
  }

  Optional<String> of(Predicate predicate) {
    return condition(predicate, 0);
  }

  private Optional<String> condition(Expression expression, int depth) {
    if (!(expression instanceof Predicate predicate) || depth > MAX_DEPTH) {
      return Optional.empty();
    }
    Expression[] operands = predicate.children();
    return switch (predicate.name()) {
      case "AND", "OR" -> chain(predicate, depth);
      case "NOT" -> condition(operands[0], depth + 1).map(text -> "NOT (" + text + ")");
      case "IS_NULL" -> column(operands[0]).map(column -> column.text + " IS NULL");
      case "IS_NOT_NULL" -> column(operands[0]).map(column -> column.text + " IS NOT NULL");
      case "=", "<>", "<", "<=", ">", ">=" -> compare(operands, "%s " + predicate.name() + " %s");
      case "<=>" -> compare(operands, "(%s IS NOT DISTINCT FROM %s)");
      case "IN" ->
          // Whether Spark finds NaN or -0.0 in a list depends on the length of the list.
          column(operands[0])
              .filter(column -> !(column.type instanceof ArrowType.FloatingPoint))
              .flatMap(column -> compare(operands, "%s IN (%s)"));
      case "STARTS_WITH", "ENDS_WITH", "CONTAINS" ->
          column(operands[0])
              .filter(column -> LiteralText.isText(column.type))
              .flatMap(
                  column ->
                      compare(operands, predicate.name().toLowerCase(Locale.ROOT) + "(%s, %s)"));
      default -> Optional.empty();
    };
  }

  /** Spark nests a long chain one level a term, and the server limits nesting. */
  private Optional<String> chain(Predicate chain, int depth) {
    List<Optional<String>> terms = new ArrayList<>();
    Deque<Expression> open = new ArrayDeque<>(List.of(chain));
    while (!open.isEmpty()) {
      Expression next = open.pop();
      if (next instanceof Predicate inner && inner.name().equals(chain.name())) {
        open.push(inner.children()[1]);
        open.push(inner.children()[0]);
      } else {
        terms.add(condition(next, depth + 1));
      }
    }
    return join(terms, " " + chain.name() + " ").map(text -> "(" + text + ")");
  }

  /** Fills a form with a column and the literals that follow it. */
  private Optional<String> compare(Expression[] operands, String form) {
    return column(operands[0])
        .flatMap(
            column ->
                join(Arrays.stream(operands).skip(1).map(e -> literal(e, column)).toList(), ", ")
                    .map(literals -> form.formatted(column.text, literals)));
  }

  private static Optional<String> literal(Expression expression, Column column) {
    return expression instanceof Literal<?> literal
        ? LiteralText.of(literal, column.type)
        : Optional.empty();
  }

  private static Optional<String> join(List<Optional<String>> parts, String separator) {
    return parts.isEmpty() || parts.contains(Optional.<String>empty())
        ? Optional.empty()
        : Optional.of(parts.stream().map(Optional::get).collect(Collectors.joining(separator)));
  }

  private Optional<Column> column(Expression expression) {
    if (!(expression instanceof NamedReference reference)) {
      return Optional.empty();
    }
    Field field = null;
    for (String name : reference.fieldNames()) {
      List<Field> fields = field == null ? stored.getFields() : childrenSeenBySpark(field);
      field = fields.stream().filter(f -> f.getName().equals(name)).findAny().orElse(null);
      // A URL can be null where its blob is not.
      if (field == null
          || name.contains("`")
          || (BlobField.isBlob(field) && blobs == BlobForm.URLS)) {
        return Optional.empty();
      }
    }
    String text = "`" + String.join("`.`", reference.fieldNames()) + "`";
    // An extension type, such as JSON, need not compare as the type that it is read as.
    boolean opaque = field.getMetadata().containsKey("ARROW:extension:name");
    return Optional.of(new Column(text, opaque ? ArrowType.Null.INSTANCE : field.getType()));
  }

  private List<Field> childrenSeenBySpark(Field field) {
    boolean same = !BlobField.isBlob(field) || blobs == BlobForm.DESCRIPTORS;
    return same && field.getType() instanceof ArrowType.Struct ? field.getChildren() : List.of();
  }
}
