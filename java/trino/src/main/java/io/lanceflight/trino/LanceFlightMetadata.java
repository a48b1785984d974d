package io.lanceflight.trino;

import static io.trino.spi.StandardErrorCode.NOT_SUPPORTED;

import io.airlift.slice.Slice;
import io.lanceflight.Dataset;
import io.lanceflight.FragmentMetadata;
import io.lanceflight.LanceFlightClient;
import io.lanceflight.LanceFlightException;
import io.lanceflight.Reason;
import io.lanceflight.WriteParams;
import io.trino.spi.TrinoException;
import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.connector.ColumnMetadata;
import io.trino.spi.connector.ConnectorInsertTableHandle;
import io.trino.spi.connector.ConnectorMetadata;
import io.trino.spi.connector.ConnectorOutputMetadata;
import io.trino.spi.connector.ConnectorOutputTableHandle;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.connector.ConnectorTableHandle;
import io.trino.spi.connector.ConnectorTableLayout;
import io.trino.spi.connector.ConnectorTableMetadata;
import io.trino.spi.connector.ConnectorTableVersion;
import io.trino.spi.connector.Constraint;
import io.trino.spi.connector.ConstraintApplicationResult;
import io.trino.spi.connector.LimitApplicationResult;
import io.trino.spi.connector.ProjectionApplicationResult;
import io.trino.spi.connector.RelationColumnsMetadata;
import io.trino.spi.connector.RetryMode;
import io.trino.spi.connector.SaveMode;
import io.trino.spi.connector.SchemaTableName;
import io.trino.spi.expression.ConnectorExpression;
import io.trino.spi.security.TrinoPrincipal;
import io.trino.spi.statistics.ComputedStatistics;
import io.trino.spi.statistics.Estimate;
import io.trino.spi.statistics.TableStatistics;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;

/** What the coordinator does for one transaction: finding tables, planning and committing. */
final class LanceFlightMetadata implements ConnectorMetadata {
  private final LanceFlightClient client;
  private final Datasets datasets;
  // A transaction that writes has one statement.
  private volatile LanceWrite unfinished;
  private volatile List<FragmentMetadata> stagedSchema;

  LanceFlightMetadata(LanceFlightClient client, TypeMapping types) {
    this.client = client;
    datasets = new Datasets(client, types);
  }

  @Override
  public List<String> listSchemaNames(ConnectorSession session) {
    return Stream.concat(
            Stream.of(TableNames.DEFAULT_SCHEMA),
            listTables(session, Optional.empty()).stream().map(SchemaTableName::getSchemaName))
        .distinct()
        .toList();
  }

  @Override
  public List<SchemaTableName> listTables(ConnectorSession session, Optional<String> schema) {
    return datasets.names(schema.map(TableNames::prefixOf).orElse("")).stream()
        .map(TableNames::tableOf)
        .filter(table -> schema.map(table.getSchemaName()::equals).orElse(true))
        .distinct()
        .toList();
  }

  @Override
  public Iterator<RelationColumnsMetadata> streamRelationColumns(
      ConnectorSession session,
      Optional<String> schema,
      UnaryOperator<Set<SchemaTableName>> visible) {
    List<RelationColumnsMetadata> tables = new ArrayList<>();
    for (SchemaTableName table : visible.apply(Set.copyOf(listTables(session, schema)))) {
      try {
        datasets
            .find(table)
            .map(dataset -> datasets.layout(dataset).metadata().getColumns())
            .ifPresent(columns -> tables.add(RelationColumnsMetadata.forTable(table, columns)));
      } catch (TrinoException e) {
        // A table that cannot be read must not hide the others. Selecting from it says why.
        if (e.getCause() instanceof LanceFlightException cause && cause.reason().isRetryable()) {
          throw e;
        }
      }
    }
    return tables.iterator();
  }

  @Override
  public ConnectorTableHandle getTableHandle(
      ConnectorSession session,
      SchemaTableName name,
      Optional<ConnectorTableVersion> from,
      Optional<ConnectorTableVersion> asOf) {
    if (from.isPresent()) {
      throw new TrinoException(NOT_SUPPORTED, "A range of versions cannot be read");
    }
    return datasets
        .find(name)
        .map(latest -> asOf.map(version -> datasets.at(latest.name(), version)).orElse(latest))
        .map(dataset -> datasets.layout(dataset).wholeScan())
        .orElse(null);
  }

  @Override
  public ConnectorTableMetadata getTableMetadata(
      ConnectorSession session, ConnectorTableHandle table) {
    return datasets.layout(table).metadata();
  }

  @Override
  public Map<String, ColumnHandle> getColumnHandles(
      ConnectorSession session, ConnectorTableHandle table) {
    return new LinkedHashMap<>(datasets.layout(table).columns());
  }

  @Override
  public ColumnMetadata getColumnMetadata(
      ConnectorSession session, ConnectorTableHandle table, ColumnHandle column) {
    return datasets.layout(table).metadata((LanceColumn) column);
  }

  @Override
  public TableStatistics getTableStatistics(ConnectorSession session, ConnectorTableHandle handle) {
    // With a filter this is an upper bound, which still tells the sides of a join apart.
    long rows = datasets.layout(handle).dataset().countRows();
    long limit = ((LanceTable) handle).limit().orElse(rows);
    return TableStatistics.builder().setRowCount(Estimate.of(Math.min(rows, limit))).build();
  }

  @Override
  public Optional<ConstraintApplicationResult<ConnectorTableHandle>> applyFilter(
      ConnectorSession session, ConnectorTableHandle table, Constraint constraint) {
    return Pushdown.filter((LanceTable) table, datasets.layout(table), constraint);
  }

  @Override
  public Optional<LimitApplicationResult<ConnectorTableHandle>> applyLimit(
      ConnectorSession session, ConnectorTableHandle table, long rows) {
    return Pushdown.limit((LanceTable) table, rows);
  }

  @Override
  public Optional<ProjectionApplicationResult<ConnectorTableHandle>> applyProjection(
      ConnectorSession session,
      ConnectorTableHandle table,
      List<ConnectorExpression> projections,
      Map<String, ColumnHandle> assignments) {
    return Pushdown.projection((LanceTable) table, projections, assignments);
  }

  @Override
  public void createSchema(
      ConnectorSession session, String name, Map<String, Object> properties, TrinoPrincipal owner) {
    throw new TrinoException(
        NOT_SUPPORTED, "A schema need not be created: it appears with its first table");
  }

  @Override
  public void createTable(ConnectorSession session, ConnectorTableMetadata table, SaveMode mode) {
    LanceWrite write = beginTable(session, table, mode == SaveMode.REPLACE);
    try {
      finish(write, List.of());
    } catch (TrinoException e) {
      if (mode != SaveMode.IGNORE
          || !(e.getCause() instanceof LanceFlightException cause)
          || cause.reason() != Reason.DATASET_EXISTS) {
        throw e;
      }
      abortWrite();
    }
  }

  @Override
  public ConnectorOutputTableHandle beginCreateTable(
      ConnectorSession session,
      ConnectorTableMetadata table,
      Optional<ConnectorTableLayout> layout,
      RetryMode retryMode,
      boolean replace) {
    return beginTable(session, table, replace);
  }

  private LanceWrite beginTable(
      ConnectorSession session, ConnectorTableMetadata table, boolean replace) {
    Optional<Dataset> replaced = replace ? datasets.find(table.getTable()) : Optional.empty();
    return begin(
        LanceWrite.of(
            session,
            replaced.map(Dataset::name).orElseGet(() -> datasets.nameFor(table.getTable())),
            replaced.isPresent() ? WriteParams.WriteMode.OVERWRITE : WriteParams.WriteMode.CREATE,
            NewTable.keys(table),
            replaced.map(Dataset::version),
            table.getColumns().stream().map(ColumnMetadata::getType).toList(),
            NewTable.fields(table)));
  }

  @Override
  public Optional<ConnectorOutputMetadata> finishCreateTable(
      ConnectorSession session,
      ConnectorOutputTableHandle write,
      Collection<Slice> fragments,
      Collection<ComputedStatistics> statistics) {
    finish((LanceWrite) write, fragments);
    return Optional.empty();
  }

  /** Otherwise Trino sends nulls for omitted columns, and an upsert would store them. */
  @Override
  public boolean supportsMissingColumnsOnInsert() {
    return true;
  }

  @Override
  public ConnectorInsertTableHandle beginInsert(
      ConnectorSession session,
      ConnectorTableHandle table,
      List<ColumnHandle> handles,
      RetryMode retryMode) {
    TableLayout layout = datasets.layout(table);
    List<LanceColumn> columns = handles.stream().map(LanceColumn.class::cast).toList();
    List<String> on = WriteProperties.on(session).stream().map(layout::storedName).toList();
    return begin(
        LanceWrite.of(
            session,
            layout.dataset().name(),
            WriteProperties.mode(session),
            new LanceWrite.Keys(on, List.of(), false),
            Optional.of(layout.dataset().version()),
            columns.stream().map(LanceColumn::type).toList(),
            columns.stream().map(layout::writtenField).toList()));
  }

  @Override
  public Optional<ConnectorOutputMetadata> finishInsert(
      ConnectorSession session,
      ConnectorInsertTableHandle write,
      List<ConnectorTableHandle> sources,
      Collection<Slice> fragments,
      Collection<ComputedStatistics> statistics) {
    if (fragments.isEmpty()) {
      abortWrite();
    } else {
      finish((LanceWrite) write, fragments);
    }
    return Optional.empty();
  }

  private LanceWrite begin(LanceWrite write) {
    stagedSchema = Failures.translate(() -> write.stageSchema(client));
    unfinished = write;
    return write;
  }

  private void finish(LanceWrite write, Collection<Slice> fragments) {
    List<FragmentMetadata> staged = new ArrayList<>(stagedSchema);
    fragments.forEach(report -> staged.add(LanceWrite.decode(report)));
    Failures.run(() -> write.commit(client, staged));
    unfinished = null;
  }

  void abortWrite() {
    LanceWrite write = unfinished;
    unfinished = null;
    if (write != null) {
      Failures.run(() -> write.abortAll(client));
    }
  }

  @Override
  public void dropTable(ConnectorSession session, ConnectorTableHandle table) {
    Failures.run(() -> client.action("drop", Map.of("dataset", ((LanceTable) table).dataset())));
  }
}
