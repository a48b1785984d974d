package io.lanceflight.trino;

import static io.trino.spi.StandardErrorCode.AMBIGUOUS_NAME;

import io.trino.spi.TrinoException;
import io.trino.spi.connector.SchemaTableName;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Optional;

/**
 * Dataset {@code a/b/c} is table {@code c} of schema {@code a/b}, as in Flight SQL. Trino knows
 * names only in lower case, so they are matched in any.
 */
final class TableNames {
  static final String DEFAULT_SCHEMA = "default";
  private static final List<String> BUILT_IN = List.of(DEFAULT_SCHEMA, "information_schema");

  private TableNames() {}

  static SchemaTableName tableOf(String dataset) {
    String folder = folderOf(dataset);
    return folder.isEmpty() || BUILT_IN.contains(folder.toLowerCase(Locale.ENGLISH))
        ? new SchemaTableName(DEFAULT_SCHEMA, dataset)
        : new SchemaTableName(folder, dataset.substring(folder.length() + 1));
  }

  /** The dataset's name, if that is all in lower case. */
  static String datasetOf(SchemaTableName table) {
    return prefixOf(table.getSchemaName()) + table.getTableName();
  }

  /** What the names of a schema's datasets start with. */
  static String prefixOf(String schema) {
    return schema.equals(DEFAULT_SCHEMA) ? "" : schema + "/";
  }

  /** Finds the dataset whose name differs from the table's at most in case. */
  static Optional<String> find(SchemaTableName table, List<String> datasets) {
    String wanted = datasetOf(table);
    List<String> matches =
        datasets.stream().filter(name -> name.toLowerCase(Locale.ENGLISH).equals(wanted)).toList();
    if (matches.contains(wanted)) {
      return Optional.of(wanted);
    }
    if (matches.size() > 1) {
      throw new TrinoException(
          AMBIGUOUS_NAME, "The datasets " + matches + " differ only in case, which Trino ignores");
    }
    return matches.stream().findAny();
  }

  /** Names the dataset of a new table, so that it lies beside the other tables of its schema. */
  static String nameFor(SchemaTableName table, List<String> datasets) {
    String wanted = datasetOf(table);
    String folder = folderOf(wanted);
    return datasets.stream()
        .map(TableNames::folderOf)
        .filter(name -> name.toLowerCase(Locale.ENGLISH).equals(folder))
        .max(Comparator.comparing(folder::equals))
        .map(name -> name + wanted.substring(folder.length()))
        .orElse(wanted);
  }

  private static String folderOf(String dataset) {
    return dataset.substring(0, Math.max(0, dataset.lastIndexOf('/')));
  }
}
