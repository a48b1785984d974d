package io.lanceflight.trino;

import io.lanceflight.LanceFlightClient;
import io.lanceflight.ScanSplit;
import io.trino.spi.Page;
import io.trino.spi.block.Block;
import io.trino.spi.connector.ConnectorPageSource;
import io.trino.spi.connector.MemoryContext;
import io.trino.spi.connector.SourcePage;
import java.io.IOException;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.arrow.vector.BigIntVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;

/** Reads one split. */
final class ScanPageSource implements ConnectorPageSource {
  private static final int PAGE_ROWS = 8192;

  private final List<LanceColumn> columns;
  private final List<String> scanned;
  private final ArrowReader reader;
  private final BlobFacts facts;
  private final MemoryContext memory;
  private int batchRows;
  private int nextRow;
  private boolean finished;
  private long readNanos;

  ScanPageSource(
      LanceFlightClient client,
      LanceTable table,
      LanceSplit split,
      List<LanceColumn> columns,
      MemoryContext memory) {
    this.columns = columns;
    this.memory = memory;
    scanned = table.scanned();
    reader = client.read(new ScanSplit(split.ticket()));
    facts = new BlobFacts(client, table);
  }

  @Override
  public SourcePage getNextSourcePage() {
    long start = System.nanoTime();
    SourcePage page = Failures.translate(this::nextPage);
    readNanos += System.nanoTime() - start;
    return page;
  }

  private SourcePage nextPage() throws IOException {
    while (nextRow == batchRows) {
      long before = reader.bytesRead();
      if (!reader.loadNextBatch()) {
        finished = true;
        return null;
      }
      memory.setBytes(reader.bytesRead() - before);
      batchRows = reader.getVectorSchemaRoot().getRowCount();
      nextRow = 0;
    }
    int count = Math.min(PAGE_ROWS, batchRows - nextRow);
    Block[] blocks = new Block[columns.size()];
    for (int i = 0; i < blocks.length; i++) {
      blocks[i] = block(reader.getVectorSchemaRoot(), columns.get(i), count);
    }
    nextRow += count;
    return SourcePage.create(new Page(count, blocks));
  }

  private Block block(VectorSchemaRoot batch, LanceColumn column, int count) throws IOException {
    if (column.content() == LanceColumn.Content.VALUE) {
      FieldVector values = batch.getVector(scanned.indexOf(column.scanName()));
      return Blocks.of(values, column.type(), nextRow, count);
    }
    BigIntVector addresses = (BigIntVector) batch.getVector(scanned.size());
    List<Long> rows = IntStream.range(nextRow, nextRow + count).mapToObj(addresses::get).toList();
    return column.content() == LanceColumn.Content.BLOB_SIZE
        ? facts.sizes(column, rows)
        : facts.urls(column, rows);
  }

  @Override
  public boolean isFinished() {
    return finished;
  }

  @Override
  public long getCompletedBytes() {
    return reader.bytesRead();
  }

  @Override
  public long getReadTimeNanos() {
    return readNanos;
  }

  @Override
  public void close() throws IOException {
    finished = true;
    reader.close();
    memory.setBytes(0);
  }
}
