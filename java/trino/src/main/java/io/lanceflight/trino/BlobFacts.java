package io.lanceflight.trino;

import static io.trino.spi.type.BigintType.BIGINT;
import static io.trino.spi.type.VarcharType.VARCHAR;

import io.airlift.slice.Slices;
import io.lanceflight.Dataset;
import io.lanceflight.LanceFlightClient;
import io.lanceflight.RowSelector;
import io.lanceflight.ScanOptions;
import io.trino.spi.block.Block;
import io.trino.spi.block.BlockBuilder;
import io.trino.spi.type.TypeUtils;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.ObjIntConsumer;
import org.apache.arrow.vector.BaseIntVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VarCharVector;
import org.apache.arrow.vector.complex.StructVector;
import org.apache.arrow.vector.ipc.ArrowReader;

/**
 * The hidden columns of blobs, looked up by row address. A scan gives a blob in one form only, and
 * a query may ask for three. Neither fact reads a payload.
 */
final class BlobFacts {
  private static final int EXTERNAL_KIND = 3;

  private final LanceFlightClient client;
  private final LanceTable table;
  private Dataset dataset;

  BlobFacts(LanceFlightClient client, LanceTable table) {
    this.client = client;
    this.table = table;
  }

  Block urls(LanceColumn column, List<Long> addresses) throws IOException {
    BlockBuilder urls = VARCHAR.createBlockBuilder(null, addresses.size());
    scan(
        column,
        addresses,
        ScanOptions.BlobForm.URLS,
        (vector, row) -> {
          if (vector.isNull(row)) {
            urls.appendNull();
          } else {
            VARCHAR.writeSlice(urls, Slices.wrappedBuffer(((VarCharVector) vector).get(row)));
          }
        });
    return urls.build();
  }

  Block sizes(LanceColumn column, List<Long> addresses) throws IOException {
    List<Long> sizes = new ArrayList<>(addresses.size());
    List<Integer> unsized = new ArrayList<>();
    scan(
        column,
        addresses,
        ScanOptions.BlobForm.DESCRIPTORS,
        (vector, row) -> {
          Long size = vector.isNull(row) ? null : number(vector, "size", row);
          if (size != null && size == 0 && number(vector, "kind", row) == EXTERNAL_KIND) {
            unsized.add(sizes.size());
          }
          sizes.add(size);
        });
    if (!unsized.isEmpty()) {
      List<Long> lengths = measure(column, unsized.stream().map(addresses::get).toList());
      for (int i = 0; i < unsized.size(); i++) {
        sizes.set(unsized.get(i), lengths.get(i));
      }
    }
    BlockBuilder block = BIGINT.createFixedSizeBlockBuilder(sizes.size());
    sizes.forEach(size -> TypeUtils.writeNativeValue(BIGINT, block, size));
    return block.build();
  }

  private static long number(FieldVector descriptors, String name, int row) {
    return ((BaseIntVector) ((StructVector) descriptors).getChild(name)).getValueAsLong(row);
  }

  /** A reference to a whole object records no size, so the server asks the store. */
  private List<Long> measure(LanceColumn column, List<Long> addresses) {
    Map<String, Object> request =
        Map.of(
            "dataset", table.dataset(),
            "version", table.version(),
            "snapshot", table.snapshot(),
            "column", column.scanName(),
            "addresses", addresses);
    List<?> urls = (List<?>) client.action("object_url", request).get("urls");
    return urls.stream().map(url -> (Long) ((Map<?, ?>) url).get("length")).toList();
  }

  private void scan(
      LanceColumn column,
      List<Long> addresses,
      ScanOptions.BlobForm form,
      ObjIntConsumer<FieldVector> visit)
      throws IOException {
    if (dataset == null) {
      dataset = table.open(client);
    }
    ScanOptions options =
        ScanOptions.builder()
            .columns(List.of(column.scanName()))
            .rows(RowSelector.addresses(addresses))
            .blobs(form)
            .build();
    try (ArrowReader reader = dataset.scan(options)) {
      while (reader.loadNextBatch()) {
        FieldVector vector = reader.getVectorSchemaRoot().getVector(0);
        for (int row = 0; row < vector.getValueCount(); row++) {
          visit.accept(vector, row);
        }
      }
    }
  }
}
