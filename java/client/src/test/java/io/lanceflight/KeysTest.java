package io.lanceflight;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.lanceflight.WriteParams.WriteMode;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import org.apache.arrow.vector.VarCharVector;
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
import org.junit.jupiter.api.io.TempDir;

/** Upserts, updates and history. A row is spelled as its values with spaces between them. */
@Timeout(200)
class KeysTest {
  private static final WriteParams KEYED =
      WriteParams.builder().withPrimaryKey(List.of("id")).withStableRowIds(true).build();
  private static final WriteParams UPSERT =
      WriteParams.builder().withMode(WriteMode.UPSERT).build();

  private static TestServer server;

  private final LanceFlightClient client = LanceFlightClient.connect(server.url());
  private final List<VectorSchemaRoot> roots = new ArrayList<>();

  @BeforeAll
  static void start(@TempDir Path dir) {
    server = new TestServer(dir);
  }

  @AfterAll
  static void stop() {
    server.close();
  }

  @AfterEach
  void close() {
    roots.forEach(VectorSchemaRoot::close);
    client.close();
  }

  private VectorSchemaRoot table(String header, String... rows) {
    List<Field> fields =
        List.of(header.split(" ")).stream()
            .map(name -> Field.nullable(name, ArrowType.Utf8.INSTANCE))
            .toList();
    VectorSchemaRoot root = VectorSchemaRoot.create(new Schema(fields), client.allocator());
    roots.add(root);
    for (int row = 0; row < rows.length; row++) {
      String[] values = rows[row].split(" ");
      for (int column = 0; column < values.length; column++) {
        ((VarCharVector) root.getVector(column)).setSafe(row, values[column].getBytes(UTF_8));
      }
    }
    root.setRowCount(rows.length);
    return root;
  }

  private static List<String> rows(ArrowReader reader) throws IOException {
    List<String> rows = new ArrayList<>();
    try (reader) {
      while (reader.loadNextBatch()) {
        reader
            .getVectorSchemaRoot()
            .contentToTSVString()
            .replace('\t', ' ')
            .lines()
            .skip(1)
            .forEach(rows::add);
      }
    }
    return rows.stream().sorted().toList();
  }

  private static List<String> rows(Dataset dataset) throws IOException {
    return rows(dataset.scan(ScanOptions.builder().build()));
  }

  @Test
  void anUpsertKeepsWhatItDoesNotSend() throws IOException {
    Dataset first =
        Dataset.write(client, "pets", table("id label size", "a cat S", "b dog L"), KEYED);
    assertEquals(List.of("id"), first.primaryKey());
    assertTrue(first.hasStableRowIds());
    assertEquals(List.of(), first.getIndexes());
    assertFalse(first.needsUpkeep());
    assertEquals(Optional.empty(), first.changedRows());

    CommitParams noted = CommitParams.builder().withMessage("relabel").build();
    Dataset second =
        Dataset.write(client, "pets", table("id label", "b fox", "c owl"), UPSERT, noted);
    assertEquals(Optional.of(new RowCounts(1, 1, 0)), second.changedRows());
    assertEquals(List.of("a cat S", "b fox L", "c owl null"), rows(second));
    assertEquals(
        List.of("b changed [\"label\"]", "c added []"), rows(second.diff(first.version())));

    assertEquals(2, first.listVersions().size());
    Version newest = first.listVersions(1).get(0);
    assertEquals(
        new Version(
            2,
            newest.timestamp(),
            List.of(),
            Optional.of("upsert"),
            Optional.of(3L),
            Optional.empty(),
            Optional.of("relabel")),
        newest);
  }

  @Test
  void workersStageOneUpsertOnACompoundKey() throws IOException {
    WriteParams params =
        WriteParams.builder().withMode(WriteMode.UPSERT).withOn(List.of("day", "id")).build();
    Dataset.write(
        client, "days", table("day id label", "mon a cat", "tue a cat", "tue b dog"), params);

    List<FragmentMetadata> staged = new ArrayList<>();
    for (String row : List.of("tue a fox", "tue c owl")) {
      staged.addAll(Fragment.create(client, "days", table("day id label", row), params));
    }
    CommitParams sync = CommitParams.builder().withDeleteMissing("day = 'tue'").build();
    for (int attempt = 0; attempt < 2; attempt++) {
      Dataset dataset = Dataset.commit(client, "days", new FragmentOperation.Upsert(staged), sync);
      assertEquals(Optional.of(new RowCounts(1, 1, 1)), dataset.changedRows());
    }
    Dataset latest = Dataset.open(client, "days");
    assertEquals(2, latest.version());
    assertEquals(List.of("mon a cat", "tue a fox", "tue c owl"), rows(latest));
    assertEquals(3, rows(latest.diff(1, List.of("day", "id"))).size());
  }

  @Test
  void aRefusedWriteOfAReaderLeavesNothingStaged() throws IOException {
    Dataset dataset = Dataset.write(client, "refused", table("id label", "a cat"), KEYED);
    CommitParams mistaken = CommitParams.builder().withDeleteMissing("colour = 'red'").build();
    try (ArrowReader source = dataset.scan(ScanOptions.builder().build())) {
      LanceFlightException refusal =
          assertThrows(
              LanceFlightException.class,
              () -> Dataset.write(client, "refused", source, UPSERT, mistaken));
      assertTrue(refusal.getMessage().contains("colour"), refusal.getMessage());
    }
    assertEquals(
        List.of(), client.action("list_uploads", Map.of("dataset", "refused")).get("uploads"));
  }

  @Test
  void aMergeOnAddressesMeansThoseOfItsReadVersion() throws IOException {
    Dataset read = Dataset.write(client, "moved", table("id", "a", "b", "c"), KEYED);
    client.action("delete", Map.of("dataset", "moved", "filter", "id = 'a'"));
    client.action("compact", Map.of("dataset", "moved", "purge_deleted", true));

    VectorSchemaRoot labels = table("label", "dog");
    try (ArrowReader reader =
        read.scan(ScanOptions.builder().filter("id = 'b'").withRowAddress(true).build())) {
      reader.loadNextBatch();
      VectorSchemaRoot root =
          VectorSchemaRoot.of(
              reader.getVectorSchemaRoot().getVector("_rowaddr"), labels.getVector(0));
      WriteParams params = WriteParams.builder().withMergeOn("_rowaddr").build();
      CommitParams commit = CommitParams.builder().withReadVersion(read.version()).build();
      assertEquals(
          List.of("b dog", "c null"), rows(Dataset.write(client, "moved", root, params, commit)));
    }
  }

  @Test
  void anUpdateWhoseReplyIsLostHappensOnce() throws IOException {
    Dataset.write(client, "updated", table("id label", "a cat", "b dog"), KEYED);
    UpdateParams plural =
        UpdateParams.builder(Map.of("label", "label || 's'"))
            .withFilter("id = 'b'")
            .withMessage("plural")
            .build();
    try (Relay relay = new Relay(server.port, 0, 0);
        LanceFlightClient relayed = LanceFlightClient.connect(relay.url())) {
      relay.loseReply(() -> Dataset.write(client, "updated", table("id label", "c owl"), UPSERT));
      Dataset updated = Dataset.update(relayed, "updated", plural);
      assertEquals(Optional.of(new RowCounts(0, 1, 0)), updated.changedRows());
    }
    Dataset latest = Dataset.open(client, "updated");
    assertEquals(List.of("a cat", "b dogs", "c owl"), rows(latest));
    assertEquals(Optional.of("plural"), latest.listVersions().get(1).message());
  }

  @Test
  void aBrokenDiffFailsRatherThanRepeatRows() throws IOException {
    String[] keys = IntStream.range(0, 40_000).mapToObj("%0300d"::formatted).toArray(String[]::new);
    Dataset.write(client, "long", table("id"), KEYED);
    Dataset.write(client, "long", table("id", keys), UPSERT);
    try (Relay relay = new Relay(server.port, 1, 10 << 20);
        LanceFlightClient relayed = LanceFlightClient.connect(relay.url())) {
      Dataset dataset = Dataset.open(relayed, "long");
      assertEquals(
          Reason.UNAVAILABLE,
          assertThrows(LanceFlightException.class, () -> rows(dataset.diff(1))).reason());
      assertEquals(keys.length, rows(dataset.diff(1)).size());
    }
  }
}
