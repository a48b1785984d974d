package io.lanceflight.trino;

import io.lanceflight.Dataset;
import io.lanceflight.LanceFlightClient;
import io.lanceflight.Reason;
import io.lanceflight.ScanOptions;
import io.trino.spi.connector.ConnectorTableHandle;
import java.util.List;
import java.util.OptionalLong;

/**
 * A scan of one version of a dataset, with all that has been pushed into it.
 *
 * @param conditions predicates in the server's dialect, which must all hold
 */
public record LanceTable(
    String dataset,
    long version,
    String snapshot,
    List<LanceColumn> columns,
    List<String> conditions,
    OptionalLong limit)
    implements ConnectorTableHandle {
  private static final long BATCH_BYTES = 4 << 20;

  LanceTable withColumns(List<LanceColumn> columns) {
    return new LanceTable(dataset, version, snapshot, columns, conditions, limit);
  }

  LanceTable withConditions(List<String> conditions) {
    return new LanceTable(dataset, version, snapshot, columns, conditions, limit);
  }

  LanceTable withLimit(long rows) {
    return new LanceTable(dataset, version, snapshot, columns, conditions, OptionalLong.of(rows));
  }

  Dataset open(LanceFlightClient client) {
    Dataset opened = Dataset.open(client, dataset, version);
    if (!opened.snapshot().equals(snapshot)) {
      throw Failures.of(Reason.VERSION_NOT_FOUND, opened + " was dropped during the query");
    }
    return opened;
  }

  /** The fields that the scan returns, in order. Row addresses follow them if it has blob facts. */
  List<String> scanned() {
    return columns.stream()
        .filter(column -> column.content() == LanceColumn.Content.VALUE)
        .map(LanceColumn::scanName)
        .toList();
  }

  ScanOptions scan() {
    ScanOptions.Builder scan =
        ScanOptions.builder()
            .columns(scanned())
            .withRowAddress(scanned().size() < columns.size())
            .blobs(ScanOptions.BlobForm.BYTES)
            .portable(true)
            .batchBytes(BATCH_BYTES);
    if (!conditions.isEmpty()) {
      scan.filter(String.join(" AND ", conditions));
    }
    limit.ifPresent(scan::limit);
    return scan.build();
  }

  /** What EXPLAIN shows. */
  @Override
  public String toString() {
    return "%s version=%d columns=%s".formatted(dataset, version, columns)
        + (conditions.isEmpty() ? "" : " filter=" + String.join(" AND ", conditions))
        + (limit.isEmpty() ? "" : " limit=" + limit.getAsLong());
  }
}
