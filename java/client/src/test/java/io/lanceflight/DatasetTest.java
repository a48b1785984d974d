package io.lanceflight;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.RandomAccessFile;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.arrow.flight.ActionType;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.BigIntVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;

@Timeout(200)
class DatasetTest {
  private static final Schema SCHEMA =
      new Schema(
          List.of(
              Field.notNullable("id", new ArrowType.Int(64, true)), BlobField.nullable("blob")));
  private static final WriteParams PARAMS =
      new WriteParams.Builder()
          .withDataStorageVersion("2.2")
          .withAllowExternalBlobOutsideBases(true)
          .build();

  private static TestServer server;
  private static String uri;

  private final BufferAllocator allocator = new RootAllocator();
  private final LanceFlightClient client = connect(server.url());

  @BeforeAll
  static void start(@TempDir Path dir) throws IOException {
    server = new TestServer(dir);
    uri = Files.writeString(server.external.resolve("a b.txt"), "0123456789").toUri().toString();
  }

  @AfterAll
  static void stop() {
    server.close();
  }

  /** Closing an allocator fails if anything has leaked. */
  @AfterEach
  void close() {
    client.close();
    allocator.close();
  }

  private LanceFlightClient connect(String url) {
    return LanceFlightClient.connect(ConnectionOptions.builder(url).build(), allocator);
  }

  private static byte[] noise(int size) {
    byte[] bytes = new byte[size];
    new Random(size).nextBytes(bytes);
    return bytes;
  }

  private VectorSchemaRoot rows(long firstId, BlobArray.Builder blobs) {
    VectorSchemaRoot root = VectorSchemaRoot.create(SCHEMA, allocator);
    blobs.fill(root, "blob");
    for (int row = 0; row < root.getRowCount(); row++) {
      ((BigIntVector) root.getVector("id")).setSafe(row, firstId + row);
    }
    return root;
  }

  private static BlobArray.Builder everyKind() {
    return BlobArray.builder()
        .add("inline".getBytes(UTF_8))
        .addNull()
        .add(new byte[0])
        .add(noise(100_000))
        .add(uri)
        .add(Blob.fromUri(uri, 2, 3))
        .add(Blob.fromUri(uri).position(9).size(1));
  }

  private static List<byte[]> everyKindsBytes() {
    return Arrays.asList(
        "inline".getBytes(UTF_8),
        null,
        new byte[0],
        noise(100_000),
        "0123456789".getBytes(UTF_8),
        "234".getBytes(UTF_8),
        "9".getBytes(UTF_8));
  }

  private static void assertPayloads(List<byte[]> expected, Dataset dataset, RowSelector rows) {
    List<byte[]> found = new ArrayList<>();
    try (BlobReader reader = dataset.readBlobs(rows, "blob")) {
      reader.forEach(payload -> found.add(payload.data()));
    }
    assertArrayEquals(expected.toArray(), found.toArray());
  }

  private static List<Long> ids(ArrowReader reader) throws IOException {
    List<Long> ids = new ArrayList<>();
    try (reader) {
      while (reader.loadNextBatch()) {
        BigIntVector column = (BigIntVector) reader.getVectorSchemaRoot().getVector("id");
        IntStream.range(0, column.getValueCount()).forEach(row -> ids.add(column.get(row)));
      }
    }
    return ids;
  }

  private static void assertRefused(Reason reason, Executable call) {
    assertEquals(reason, assertThrows(LanceFlightException.class, call).reason());
  }

  private static <T> T shipped(T value, Class<T> type) throws IOException, ClassNotFoundException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(value);
    }
    return type.cast(
        new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray())).readObject());
  }

  @Test
  void theSimplePathStoresEveryKind() {
    try (VectorSchemaRoot root = rows(0, everyKind())) {
      Dataset dataset = Dataset.write(client, "simple", root, PARAMS);
      assertEquals(List.of(1L, 7L), List.of(dataset.version(), dataset.countRows()));
      assertPayloads(everyKindsBytes(), dataset, RowSelector.all());
      assertPayloads(everyKindsBytes().subList(5, 7), dataset, RowSelector.filter("id >= 5"));
      assertTrue(BlobField.isBlob(dataset.getSchema().findField("blob")));
      assertTrue(client.listDatasets().contains("simple"));
    }
  }

  @Test
  void theDistributedPathCommitsAllWorkersOnce() throws Exception {
    Dataset empty;
    try (VectorSchemaRoot none = rows(0, BlobArray.builder())) {
      empty = Dataset.write(client, "distributed", none, PARAMS);
    }
    List<FragmentMetadata> all = new ArrayList<>();
    List<byte[]> expected = new ArrayList<>();
    for (int worker = 0; worker < 3; worker++) {
      try (VectorSchemaRoot root = rows(7L * worker, everyKind())) {
        all.add(
            shipped(
                Fragment.create(client, "distributed", root, shipped(PARAMS, WriteParams.class))
                    .get(0),
                FragmentMetadata.class));
      }
      expected.addAll(everyKindsBytes());
    }
    assertEquals(0, Dataset.open(client, "distributed").countRows());
    Dataset.commit(
        client, "distributed", new FragmentOperation.Append(all), Optional.of(empty.version()));
    Dataset dataset =
        Dataset.commit(
            client, "distributed", new FragmentOperation.Append(all), Optional.of(empty.version()));
    assertEquals(2, Dataset.open(client, "distributed").version());
    assertPayloads(expected, dataset, RowSelector.all());

    List<Long> read = new ArrayList<>();
    assertEquals(0, dataset.warm(ScanOptions.builder().build()), "this server has no cache");
    for (ScanSplit split : dataset.split(ScanOptions.builder().build(), 3)) {
      read.addAll(ids(client.read(shipped(split, ScanSplit.class))));
    }
    assertEquals(LongStream.range(0, 21).boxed().toList(), read);

    try (ArrowReader source =
        dataset.scan(
            ScanOptions.builder().blobs(ScanOptions.BlobForm.SOURCE).batchBytes(1).build())) {
      assertPayloads(expected, Dataset.write(client, "copy", source, PARAMS), RowSelector.all());
    }
  }

  @Test
  void blobFilesSeekAndGiveUrls() throws IOException {
    try (VectorSchemaRoot root = rows(0, everyKind())) {
      Dataset dataset = Dataset.write(client, "files", root, PARAMS);
      List<BlobFile> files = dataset.takeBlobsByIndices(List.of(4L, 1L, 3L), "blob");
      BlobFile file = files.get(0);
      assertNull(files.get(1));
      assertEquals(10, file.size());
      file.seek(7);
      assertEquals("12", new String(file.readRange(1, 2), UTF_8));
      assertEquals("78", new String(file.read(2), UTF_8));
      assertEquals("9", new String(file.read(), UTF_8));
      assertEquals(10, file.tell());
      assertRefused(Reason.RANGE_OUT_OF_BOUNDS, () -> file.readRange(9, 2));
      assertArrayEquals(noise(100_000), files.get(2).asInputStream().readAllBytes());

      assertEquals(
          new BlobUrl(uri, 2, 3, false), dataset.takeBlobs(List.of(5L), "blob").get(0).objectUrl());
      assertEquals(Optional.empty(), file.publicUrl());
      try (InputStream body =
          URI.create(file.signedUrl().orElseThrow().url()).toURL().openStream()) {
        assertEquals("0123456789", new String(body.readAllBytes(), UTF_8));
      }
      try (InputStream noImage =
          URI.create(file.thumbnailUrl(16).orElseThrow().url()).toURL().openStream()) {
        assertEquals("0123456789", new String(noImage.readAllBytes(), UTF_8));
      }
      assertRefused(Reason.BAD_REQUEST, () -> file.thumbnailUrl(15));
    }
  }

  @Test
  void anArraysVectorIsAColumn() {
    try (BlobArray array = BlobArray.fromBytes(allocator, Arrays.asList(noise(5), null))) {
      Dataset dataset =
          Dataset.write(client, "vector", VectorSchemaRoot.of(array.toVector()), PARAMS);
      assertPayloads(Arrays.asList(noise(5), null), dataset, RowSelector.all());
    }
    assertThrows(
        IllegalArgumentException.class,
        () -> BlobArray.fromBlobs(allocator, List.of(Blob.fromUri(uri).size(1))));
  }

  @Test
  void oversizedBlobsMoveInPiecesAndStayShared() {
    byte[] large = noise(33 << 20);
    Blob shared = Blob.fromBytes(large).sourceId("same");
    try (VectorSchemaRoot small = rows(0, BlobArray.builder().add(noise(1)));
        VectorSchemaRoot heavy =
            rows(
                1,
                BlobArray.builder()
                    .add(shared)
                    .add(Blob.fromUri(uri, 2, 3))
                    .addNull()
                    .add(shared));
        FragmentWriter writer = new FragmentWriter(client, "large", SCHEMA, PARAMS)) {
      List.of(small, heavy, small).forEach(writer::write);
      Dataset dataset =
          Dataset.commit(
              client, "large", new FragmentOperation.Append(writer.finish()), Optional.empty());
      assertPayloads(
          Arrays.asList(noise(1), large, "234".getBytes(UTF_8), null, large, noise(1)),
          dataset,
          RowSelector.all());
      List<BlobFile> files = dataset.takeBlobsByIndices(List.of(1L, 4L), "blob");
      assertEquals(files.get(0).objectUrl(), files.get(1).objectUrl());
    }
  }

  @Test
  void aScanOfBytesFetchesABlobPastTheMessageLimitInPieces() throws IOException {
    int size = 280 << 20;
    Path video = server.external.resolve("video");
    try (RandomAccessFile sparse = new RandomAccessFile(video.toFile(), "rw")) {
      sparse.seek(size - 1);
      sparse.write(7);
    }
    BlobArray.Builder blobs =
        BlobArray.builder().add(noise(1)).add(video.toUri().toString()).addNull().add(new byte[0]);
    try (VectorSchemaRoot root = rows(0, blobs)) {
      Dataset.write(client, "video", root, PARAMS);
    }
    for (boolean portable : new boolean[] {false, true}) {
      ScanOptions options =
          ScanOptions.builder().blobs(ScanOptions.BlobForm.BYTES).portable(portable).build();
      List<String> seen = new ArrayList<>();
      try (ArrowReader reader = Dataset.open(client, "video").scan(options)) {
        while (reader.loadNextBatch()) {
          VectorSchemaRoot root = reader.getVectorSchemaRoot();
          for (int row = 0; row < root.getRowCount(); row++) {
            byte[] blob = (byte[]) root.getVector("blob").getObject(row);
            seen.add(root.getVector("id").getObject(row) + ":" + (blob == null ? -1 : blob.length));
            assertTrue(blob == null || blob.length < size || blob[size - 1] == 7);
          }
        }
      }
      assertEquals(List.of("0:1", "1:" + size, "2:-1", "3:0"), seen);
    }
  }

  @Test
  void brokenConnectionsLoseAndRepeatNothing() throws IOException {
    BlobArray.Builder blobs = BlobArray.builder();
    List<byte[]> expected =
        IntStream.range(0, 40).mapToObj(i -> i % 9 == 0 ? null : noise(600_000 + i)).toList();
    expected.forEach(blobs::add);
    try (Relay relay = new Relay(server.port, 1, 5 << 20);
        LanceFlightClient relayed = connect(relay.url());
        VectorSchemaRoot root = rows(0, blobs)) {
      Dataset.write(relayed, "broken", root, PARAMS);
      assertEquals(0, relay.cutsLeft.getAndSet(2));
      Dataset dataset = Dataset.open(relayed, "broken");
      assertPayloads(expected, dataset, RowSelector.all());
      assertEquals(0, relay.cutsLeft.getAndSet(2));
      ScanOptions options =
          ScanOptions.builder().blobs(ScanOptions.BlobForm.BYTES).offset(1).limit(38).build();
      assertEquals(LongStream.range(1, 39).boxed().toList(), ids(dataset.scan(options)));
      assertEquals(0, relay.cutsLeft.get());
    }
  }

  private void append(String name, long id) {
    try (VectorSchemaRoot root = rows(id, BlobArray.builder().addNull())) {
      Dataset.write(client, name, root, PARAMS);
    }
  }

  private Map<String, Object> changeWithALostReply(String action, Map<String, ?> body)
      throws IOException {
    append(action, 0);
    append(action, 1);
    try (Relay relay = new Relay(server.port, 0, 0);
        LanceFlightClient relayed = connect(relay.url())) {
      relay.loseReply(() -> append(action, 9));
      return relayed.action(action, Json.with(body, "dataset", action));
    }
  }

  private List<Long> latestIds(String name) throws IOException {
    return ids(Dataset.open(client, name).scan(ScanOptions.builder().build()));
  }

  @Test
  void aChangeWhoseReplyIsLostHappensOnce() throws IOException {
    assertEquals(
        Map.of("version", 3L, "rows", 1L, "replayed", true),
        changeWithALostReply("delete", Map.of("filter", "id >= 1")));
    assertEquals(List.of(0L, 9L), latestIds("delete"));
    assertEquals(
        Map.of("version", 3L, "replayed", true),
        changeWithALostReply("restore", Map.of("version", 1)));
    assertEquals(List.of(0L, 9L), latestIds("restore"));
    assertEquals(
        Map.of("dropped", "drop", "replayed", true), changeWithALostReply("drop", Map.of()));
    assertEquals(List.of(9L), latestIds("drop"));
  }

  @Test
  void onlyTheCallersOwnNameOutlivesACall() {
    append("renamed", 0);
    Map<String, Object> swap =
        Map.of("dataset", "renamed", "columns", Map.of("id", "blob", "blob", "id"));
    Map<String, Object> named = Json.with(swap, "request", "job");
    assertEquals(
        List.of(2L, 3L, 4L, 4L),
        Stream.of(swap, swap, named, named)
            .map(body -> client.action("rename_columns", body).get("version"))
            .toList());
  }

  /** A commit is left out, since its uploads name it. */
  @Test
  void everyActionThatTakesANameIsGivenOne() {
    Set<String> named = new HashSet<>();
    for (ActionType action : client.flight.listActions()) {
      if (Character.isUpperCase(action.getType().charAt(0))) {
        continue; // Flight SQL's, which are not JSON.
      }
      Executable call = () -> client.action(action.getType(), Map.of("request", "name"));
      if (!assertThrows(LanceFlightException.class, call).getMessage().contains("unknown key")) {
        named.add(action.getType());
      }
    }
    named.remove("commit");
    assertEquals(named, LanceFlightClient.NAMED);
  }

  @Test
  void aWriterRefusesColumnsInAnotherOrder() {
    Field x = Field.nullable("x", new ArrowType.Int(64, true));
    Field y = Field.nullable("y", x.getType());
    try (FragmentWriter writer =
            new FragmentWriter(client, "swapped", new Schema(List.of(x, y)), PARAMS);
        VectorSchemaRoot root = VectorSchemaRoot.create(new Schema(List.of(y, x)), allocator)) {
      assertThrows(IllegalArgumentException.class, () -> writer.write(root));
    }
  }

  @Test
  void failuresCarryTheirReasonAndLeaveNothing() throws IOException {
    assertRefused(Reason.DATASET_NOT_FOUND, () -> Dataset.open(client, "absent"));
    try (VectorSchemaRoot root = rows(0, everyKind())) {
      assertRefused(
          Reason.EXTERNAL_NOT_ALLOWED,
          () -> Dataset.write(client, "refused", root, WriteParams.builder().build()));
      List<FragmentMetadata> staged = Fragment.create(client, "refused", root, PARAMS);
      Fragment.abort(client, "refused", staged);
      assertRefused(
          Reason.UPLOAD_ABORTED,
          () ->
              Dataset.commit(
                  client, "refused", new FragmentOperation.Append(staged), Optional.empty()));
      Dataset dataset = Dataset.write(client, "refused", root, PARAMS);
      assertRefused(Reason.ROW_NOT_FOUND, () -> dataset.takeBlobsByIndices(List.of(7L), "blob"));
      try (ArrowReader abandoned =
          dataset.scan(
              ScanOptions.builder().blobs(ScanOptions.BlobForm.BYTES).batchBytes(1).build())) {
        assertTrue(abandoned.loadNextBatch());
      }
    }
    assertEquals(
        List.of(), client.action("list_uploads", Map.of("dataset", "refused")).get("uploads"));
  }
}
