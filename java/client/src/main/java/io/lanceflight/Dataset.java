package io.lanceflight;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.ObjIntConsumer;
import org.apache.arrow.flight.FlightDescriptor;
import org.apache.arrow.vector.UInt1Vector;
import org.apache.arrow.vector.UInt8Vector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.complex.StructVector;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.types.pojo.Schema;

/** One version of a dataset. It holds no resources, and threads may share it. */
public final class Dataset {
  private static final int EXTERNAL_KIND = 3;

  private final LanceFlightClient client;
  private final String name;
  private final long version;
  private final RowCounts changedRows;
  private volatile Map<String, Object> description;

  private Dataset(LanceFlightClient client, String name, long version, RowCounts changedRows) {
    this.client = client;
    this.name = name;
    this.version = version;
    this.changedRows = changedRows;
  }

  /** Opens the latest version. */
  public static Dataset open(LanceFlightClient client, String name) {
    return described(client, Map.of("dataset", name));
  }

  public static Dataset open(LanceFlightClient client, String name, long version) {
    return described(client, Map.of("dataset", name, "version", version));
  }

  public static Dataset openTag(LanceFlightClient client, String name, String tag) {
    return described(client, Map.of("dataset", name, "tag", tag));
  }

  private static Dataset described(LanceFlightClient client, Map<String, Object> at) {
    Map<String, Object> description = client.action("describe", at);
    Dataset dataset =
        new Dataset(client, (String) at.get("dataset"), (Long) description.get("version"), null);
    dataset.description = description;
    return dataset;
  }

  /** Writes and commits the rows of a root, and returns the first version that holds them. */
  public static Dataset write(
      LanceFlightClient client, String name, VectorSchemaRoot root, WriteParams params) {
    return write(client, name, root, params, CommitParams.builder().build());
  }

  public static Dataset write(
      LanceFlightClient client,
      String name,
      VectorSchemaRoot root,
      WriteParams params,
      CommitParams commit) {
    Map<String, Object> command = Json.with(params.command(name), "commit", true);
    command.putAll(commit.keys);
    return committed(client, name, Put.sendRoot(client, Put.named(command), root));
  }

  /** Writes and commits all that a reader holds, or nothing if it fails. */
  public static Dataset write(
      LanceFlightClient client, String name, ArrowReader reader, WriteParams params) {
    return write(client, name, reader, params, CommitParams.builder().build());
  }

  public static Dataset write(
      LanceFlightClient client,
      String name,
      ArrowReader reader,
      WriteParams params,
      CommitParams commit) {
    Map<String, Object> command = params.command(name);
    List<FragmentMetadata> fragments = Fragment.create(client, name, reader, params);
    try {
      return commit(client, name, fragments, (String) command.get("mode"), commit);
    } catch (LanceFlightException e) {
      // Nobody else knows these uploads' names.
      if (!e.reason().isRetryable() && command.get("upload") == null) {
        Fragment.abort(client, name, fragments);
      }
      throw e;
    }
  }

  /**
   * Publishes staged fragments together, at most once: the same commit sent again returns the same
   * version.
   */
  public static Dataset commit(
      LanceFlightClient client, String name, FragmentOperation operation, CommitParams params) {
    String mode = operation.getClass().getSimpleName().toLowerCase(Locale.ROOT);
    return commit(client, name, operation.fragments(), mode, params);
  }

  /** A commit whose only option is {@link CommitParams.Builder#withReadVersion}. */
  public static Dataset commit(
      LanceFlightClient client,
      String name,
      FragmentOperation operation,
      Optional<Long> readVersion) {
    CommitParams.Builder params = CommitParams.builder();
    readVersion.ifPresent(params::withReadVersion);
    return commit(client, name, operation, params.build());
  }

  private static Dataset commit(
      LanceFlightClient client,
      String name,
      List<FragmentMetadata> fragments,
      String mode,
      CommitParams params) {
    Map<String, Object> body = Json.with(params.keys, "dataset", name, "mode", mode);
    body.put("uploads", Fragment.uploads(fragments));
    body.put("expect_rows", fragments.stream().mapToLong(FragmentMetadata::rows).sum());
    return committed(client, name, client.action("commit", body));
  }

  private static Dataset committed(
      LanceFlightClient client, String name, Map<String, Object> result) {
    RowCounts counts =
        result.get("updated") instanceof Long updated
            ? new RowCounts((Long) result.get("inserted"), updated, (Long) result.get("deleted"))
            : null;
    return new Dataset(client, name, (Long) result.get("version"), counts);
  }

  /**
   * Sets or adds columns in the latest version, on the server, and returns the version with them.
   */
  public static Dataset update(LanceFlightClient client, String name, UpdateParams params) {
    Map<String, Object> result = client.action("update", Json.with(params.keys, "dataset", name));
    RowCounts counts = new RowCounts(0, (Long) result.get("rows"), 0);
    return new Dataset(client, name, (Long) result.get("version"), counts);
  }

  /** Builds an index, or takes in the rows that it lacks, and returns the version with it. */
  public static Dataset createIndex(LanceFlightClient client, String name, IndexParams params) {
    Map<String, Object> body = Json.with(params.keys, "dataset", name);
    return committed(client, name, client.action("create_index", body));
  }

  public static Dataset dropIndex(LanceFlightClient client, String name, String index) {
    Map<String, Object> body = Map.of("dataset", name, "name", index);
    return committed(client, name, client.action("drop_index", body));
  }

  public String name() {
    return name;
  }

  public long version() {
    return version;
  }

  /** Tells this version from the one of the same number in a dataset dropped and made again. */
  public String snapshot() {
    return (String) description().get("snapshot");
  }

  public long countRows() {
    return (Long) description().get("rows");
  }

  /** What the upsert, merge or update that returned this handle did. Empty for any other handle. */
  public Optional<RowCounts> changedRows() {
    return Optional.ofNullable(changedRows);
  }

  /** The columns of the primary key, if there is one. */
  public List<String> primaryKey() {
    return Json.list(description().get("primary_key"), String.class);
  }

  public boolean hasStableRowIds() {
    return (Boolean) description().get("stable_row_ids");
  }

  /** Whether the server's upkeep has fragments to compact or rows to index in this version. */
  public boolean needsUpkeep() {
    return Boolean.TRUE.equals(description().get("needs_upkeep"));
  }

  public List<Index> getIndexes() {
    return Json.list(description().get("index_details"), Map.class).stream()
        .map(Index::of)
        .toList();
  }

  /** The dataset's history, oldest first, also past this version. */
  public List<Version> listVersions() {
    return listVersions(Map.of("dataset", name));
  }

  /** As {@link #listVersions()}, but only the newest that many. */
  public List<Version> listVersions(long limit) {
    return listVersions(Map.of("dataset", name, "limit", limit));
  }

  private List<Version> listVersions(Map<String, Object> body) {
    Object entries = client.action("list_versions", body).get("versions");
    return Json.list(entries, Map.class).stream().map(Version::of).toList();
  }

  /**
   * Reads one row for each primary key that differs between another version and this one: the key's
   * columns, {@code change} and {@code columns}. The reader must be closed.
   */
  public ArrowReader diff(long fromVersion) {
    return new ScanReader(client, pinned(Map.of("op", "diff", "from", fromVersion)));
  }

  /** As {@link #diff(long)}, by another key. */
  public ArrowReader diff(long fromVersion, List<String> on) {
    return new ScanReader(
        client, pinned(Map.of("op", "diff", "from", fromVersion, "on", List.copyOf(on))));
  }

  /** The columns, with blobs as descriptors. {@link BlobField#isBlob} tells which those are. */
  public Schema getSchema() {
    return getSchema(ScanOptions.builder().build());
  }

  /** The schema that a scan would have. */
  public Schema getSchema(ScanOptions options) {
    return client.schemaOf(pinned(options.keys));
  }

  /** Reads rows in batches. The reader must be closed. */
  public ArrowReader scan(ScanOptions options) {
    return new ScanReader(client, pinned(options.keys));
  }

  /**
   * Brings the selected rows, with their blobs, into the disk cache of one replica.
   *
   * @return how many bytes that is, or 0 if the replica has no cache
   */
  public long warm(ScanOptions options) {
    Map<String, Object> ticket = Json.with(pinned(options.keys), "blobs", "bytes");
    return ((Number) client.action("warm", ticket).get("bytes")).longValue();
  }

  /** Divides a scan into parts of about 32 MiB which, read in order, give what the scan would. */
  public List<ScanSplit> split(ScanOptions options) {
    return split(pinned(options.keys));
  }

  /** Divides a scan into at most that many parts, of about equal bytes. */
  public List<ScanSplit> split(ScanOptions options, int maxSplits) {
    return split(Json.with(pinned(options.keys), "max_endpoints", maxSplits));
  }

  private List<ScanSplit> split(Map<String, Object> ticket) {
    FlightDescriptor descriptor = FlightDescriptor.command(Json.encode(ticket));
    return client
        .retry(() -> client.flight.getInfo(descriptor, client.headers))
        .getEndpoints()
        .stream()
        .map(endpoint -> new ScanSplit(new String(endpoint.getTicket().getBytes(), UTF_8)))
        .toList();
  }

  /** Opens the blobs of the rows with those {@code _rowid}s. A null blob gives a null element. */
  public List<BlobFile> takeBlobs(List<Long> rowIds, String column) {
    return takeBlobs(RowSelector.ids(rowIds), column);
  }

  /** As {@link #takeBlobs(List, String)}, by position among the live rows. */
  public List<BlobFile> takeBlobsByIndices(List<Long> indices, String column) {
    return takeBlobs(RowSelector.indices(indices), column);
  }

  /** As {@link #takeBlobs(List, String)}, for any selection. */
  public List<BlobFile> takeBlobs(RowSelector rows, String column) {
    Map<String, Object> source = pinned(Map.of("column", column));
    List<BlobFile> files = new ArrayList<>();
    forEachRow(
        rows,
        List.of(column),
        (root, row) -> {
          if (!BlobField.isBlob(root.getSchema().getFields().get(0))) {
            throw new LanceFlightException(
                Reason.BAD_REQUEST,
                "column " + column + " of " + name + " is not a blob column",
                null);
          }
          StructVector descriptors = (StructVector) root.getVector(0);
          if (descriptors.isNull(row)) {
            files.add(null);
            return;
          }
          long size = descriptors.getChild("size", UInt8Vector.class).get(row);
          boolean unsized =
              size == 0
                  && descriptors.getChild("kind", UInt1Vector.class).get(row) == EXTERNAL_KIND;
          files.add(new BlobFile(client, source, addressAt(root, row), unsized ? -1 : size));
        });
    return files;
  }

  /** Streams the selected rows' payloads. The reader must be closed. */
  public BlobReader readBlobs(RowSelector rows, String column) {
    if (rows.listKey() == null) {
      // Listed rows are what a broken read can be resumed by.
      List<Long> addresses = new ArrayList<>();
      forEachRow(rows, List.of(), (root, row) -> addresses.add(addressAt(root, row)));
      return readBlobs(RowSelector.addresses(addresses), column);
    }
    return new BlobReader(
        client,
        pinned(Map.of("column", column)),
        rows.listKey(),
        (List<?>) rows.keys.get(rows.listKey()));
  }

  private void forEachRow(
      RowSelector rows, List<String> columns, ObjIntConsumer<VectorSchemaRoot> visit) {
    try (ArrowReader reader =
        scan(ScanOptions.builder().rows(rows).columns(columns).withRowAddress(true).build())) {
      while (reader.loadNextBatch()) {
        VectorSchemaRoot root = reader.getVectorSchemaRoot();
        for (int row = 0; row < root.getRowCount(); row++) {
          visit.accept(root, row);
        }
      }
    } catch (IOException e) {
      throw LanceFlightException.from(e);
    }
  }

  private static long addressAt(VectorSchemaRoot root, int row) {
    return ((UInt8Vector) root.getVector("_rowaddr")).get(row);
  }

  private Map<String, Object> description() {
    if (description == null) {
      description = client.action("describe", Map.of("dataset", name, "version", version));
    }
    return description;
  }

  private Map<String, Object> pinned(Map<String, Object> keys) {
    return Json.with(keys, "dataset", name, "version", version, "snapshot", snapshot());
  }

  @Override
  public String toString() {
    return name + " at version " + version;
  }
}
