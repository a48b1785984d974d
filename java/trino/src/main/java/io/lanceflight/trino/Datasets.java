package io.lanceflight.trino;

import static io.trino.spi.StandardErrorCode.NOT_SUPPORTED;
import static io.trino.spi.type.BigintType.BIGINT;
import static io.trino.spi.type.IntegerType.INTEGER;
import static io.trino.spi.type.SmallintType.SMALLINT;
import static io.trino.spi.type.TinyintType.TINYINT;

import io.airlift.slice.Slice;
import io.lanceflight.Dataset;
import io.lanceflight.LanceFlightClient;
import io.lanceflight.LanceFlightException;
import io.lanceflight.Reason;
import io.trino.spi.TrinoException;
import io.trino.spi.connector.ConnectorTableHandle;
import io.trino.spi.connector.ConnectorTableVersion;
import io.trino.spi.connector.PointerType;
import io.trino.spi.connector.SchemaTableName;
import io.trino.spi.type.Type;
import io.trino.spi.type.VarcharType;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;

/** The datasets that one transaction has opened. It sees each at one version throughout. */
final class Datasets {
  private final LanceFlightClient client;
  private final TypeMapping types;
  private final Map<SchemaTableName, Dataset> latest = new ConcurrentHashMap<>();
  private final Map<List<Object>, TableLayout> layouts = new ConcurrentHashMap<>();

  Datasets(LanceFlightClient client, TypeMapping types) {
    this.client = client;
    this.types = types;
  }

  /** The names that start so, in any case. */
  List<String> names(String prefix) {
    return Failures.translate(() -> client.listDatasets(prefix, true));
  }

  String nameFor(SchemaTableName table) {
    String prefix = TableNames.prefixOf(table.getSchemaName());
    return TableNames.nameFor(table, prefix.isEmpty() ? List.of() : names(prefix));
  }

  Optional<Dataset> find(SchemaTableName table) {
    return Optional.ofNullable(
        latest.computeIfAbsent(table, absent -> Failures.translate(() -> open(table))));
  }

  /** Looks for the name in another case only if it fails as it is. */
  private Dataset open(SchemaTableName table) {
    String name = TableNames.datasetOf(table);
    try {
      return Dataset.open(client, name);
    } catch (LanceFlightException e) {
      if (e.reason() != Reason.DATASET_NOT_FOUND && e.reason() != Reason.FORBIDDEN) {
        throw e;
      }
      Optional<String> other = TableNames.find(table, names(name));
      if (other.isEmpty() && e.reason() == Reason.FORBIDDEN) {
        throw e;
      }
      return other.map(found -> Dataset.open(client, found)).orElse(null);
    }
  }

  Dataset at(String name, ConnectorTableVersion version) {
    if (version.getPointerType() != PointerType.TARGET_ID) {
      throw new TrinoException(NOT_SUPPORTED, "Use FOR VERSION AS OF, with a number or a tag");
    }
    Type type = version.getVersionType();
    if (type instanceof VarcharType) {
      String tag = ((Slice) version.getVersion()).toStringUtf8();
      return Failures.translate(() -> Dataset.openTag(client, name, tag));
    }
    if (!List.of(TINYINT, SMALLINT, INTEGER, BIGINT).contains(type)) {
      throw new TrinoException(
          NOT_SUPPORTED, "A version is a whole number or a tag, not " + type.getDisplayName());
    }
    return Failures.translate(() -> Dataset.open(client, name, (Long) version.getVersion()));
  }

  TableLayout layout(Dataset dataset) {
    return layouts.computeIfAbsent(
        List.of(dataset.name(), dataset.version(), dataset.snapshot()),
        absent -> Failures.translate(() -> new TableLayout(dataset, types)));
  }

  /** The layout that a handle of this transaction came from. */
  TableLayout layout(ConnectorTableHandle handle) {
    LanceTable table = (LanceTable) handle;
    return layouts.get(List.of(table.dataset(), table.version(), table.snapshot()));
  }
}
