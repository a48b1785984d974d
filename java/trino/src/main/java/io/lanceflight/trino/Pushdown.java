package io.lanceflight.trino;

import io.trino.spi.connector.Assignment;
import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.connector.ConnectorTableHandle;
import io.trino.spi.connector.Constraint;
import io.trino.spi.connector.ConstraintApplicationResult;
import io.trino.spi.connector.LimitApplicationResult;
import io.trino.spi.connector.ProjectionApplicationResult;
import io.trino.spi.expression.Call;
import io.trino.spi.expression.ConnectorExpression;
import io.trino.spi.expression.Constant;
import io.trino.spi.expression.FieldDereference;
import io.trino.spi.expression.Variable;
import io.trino.spi.predicate.Domain;
import io.trino.spi.predicate.TupleDomain;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;

/** Moves filters, limits and projections into a scan. Each result is empty if nothing moves. */
final class Pushdown {
  /** Keeps a filter well within the server's limit of 4 MiB. */
  private static final int MAX_FILTER_CHARS = 1 << 20;

  private Pushdown() {}

  static Optional<ConstraintApplicationResult<ConnectorTableHandle>> filter(
      LanceTable table, TableLayout layout, Constraint constraint) {
    // The server filters first, and then counts rows off.
    if (table.limit().isPresent() || constraint.getSummary().isNone()) {
      return Optional.empty();
    }
    Set<String> conditions = new LinkedHashSet<>(table.conditions());
    Map<ColumnHandle, Domain> remaining = new LinkedHashMap<>();
    for (var entry : constraint.getSummary().getDomains().orElseThrow().entrySet()) {
      LanceColumn column = (LanceColumn) entry.getKey();
      int room = MAX_FILTER_CHARS - conditions.stream().mapToInt(String::length).sum();
      Predicate<String> fits = text -> text.length() <= room || conditions.contains(text);
      Optional<String> exact =
          Conditions.exact(column, layout.storedField(column), entry.getValue()).filter(fits);
      exact
          .or(() -> Conditions.loose(column, entry.getValue()).filter(fits))
          .ifPresent(conditions::add);
      if (exact.isEmpty()) {
        remaining.put(column, entry.getValue());
      }
    }
    if (conditions.size() == table.conditions().size()) {
      return Optional.empty();
    }
    return Optional.of(
        new ConstraintApplicationResult<>(
            table.withConditions(List.copyOf(conditions)),
            TupleDomain.withColumnDomains(remaining),
            constraint.getExpression(),
            false));
  }

  static Optional<LimitApplicationResult<ConnectorTableHandle>> limit(LanceTable table, long rows) {
    return table.limit().isPresent() && table.limit().getAsLong() <= rows
        ? Optional.empty()
        : Optional.of(new LimitApplicationResult<>(table.withLimit(rows), true, false));
  }

  /**
   * Reads only the columns that are used, and of a struct only the fields, so no blob beside them.
   */
  static Optional<ProjectionApplicationResult<ConnectorTableHandle>> projection(
      LanceTable table, List<ConnectorExpression> projections, Map<String, ColumnHandle> inputs) {
    Map<LanceColumn, Variable> used = new LinkedHashMap<>();
    List<ConnectorExpression> rewritten = projections;
    if (projections.stream().allMatch(Pushdown::isRewritable)) {
      rewritten = projections.stream().map(p -> rewrite(p, inputs, used)).toList();
    }
    List<Assignment> assignments = new ArrayList<>();
    if (rewritten.equals(projections)) {
      inputs.forEach((name, column) -> assignments.add(assign(name, (LanceColumn) column)));
    } else {
      used.forEach((column, variable) -> assignments.add(assign(variable.getName(), column)));
    }
    List<LanceColumn> columns =
        assignments.stream().map(a -> (LanceColumn) a.getColumn()).distinct().toList();
    if (rewritten.equals(projections) && Set.copyOf(columns).equals(Set.copyOf(table.columns()))) {
      return Optional.empty();
    }
    return Optional.of(
        new ProjectionApplicationResult<>(
            table.withColumns(columns), rewritten, assignments, false));
  }

  private static Assignment assign(String variable, LanceColumn column) {
    return new Assignment(variable, column, column.type());
  }

  private static boolean isRewritable(ConnectorExpression expression) {
    return expression instanceof Variable
        || expression instanceof Constant
        || ((expression instanceof Call || expression instanceof FieldDereference)
            && expression.getChildren().stream().allMatch(Pushdown::isRewritable));
  }

  private static ConnectorExpression rewrite(
      ConnectorExpression expression,
      Map<String, ColumnHandle> inputs,
      Map<LanceColumn, Variable> used) {
    LanceColumn column = columnOf(expression, inputs);
    if (column != null) {
      String name =
          expression instanceof Variable own ? own.getName() : freeName(used.size(), inputs);
      return used.computeIfAbsent(column, first -> new Variable(name, first.type()));
    }
    if (expression instanceof Call call) {
      return new Call(
          call.getType(),
          call.getFunctionName(),
          call.getArguments().stream().map(argument -> rewrite(argument, inputs, used)).toList());
    }
    if (expression instanceof FieldDereference field) {
      return new FieldDereference(
          field.getType(), rewrite(field.getTarget(), inputs, used), field.getField());
    }
    return expression;
  }

  private static String freeName(int number, Map<String, ColumnHandle> inputs) {
    String name = "field_" + number;
    while (inputs.containsKey(name)) {
      name += "_";
    }
    return name;
  }

  /** The column or nested field that an expression is, or null. */
  private static LanceColumn columnOf(
      ConnectorExpression expression, Map<String, ColumnHandle> inputs) {
    if (expression instanceof FieldDereference field) {
      LanceColumn row = columnOf(field.getTarget(), inputs);
      return row == null ? null : row.field(field.getField());
    }
    return expression instanceof Variable input ? (LanceColumn) inputs.get(input.getName()) : null;
  }
}
