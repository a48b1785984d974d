package io.lanceflight;

import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import org.apache.arrow.vector.VectorUnloader;
import org.apache.arrow.vector.dictionary.Dictionary;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.types.pojo.Schema;

/**
 * A scan that gives every row once, also across a broken connection. Batches are handed on, not
 * copied.
 */
final class ScanReader extends ArrowReader {
  private final ResumingStream stream;
  private long rowsRead;
  private long bytesRead;

  ScanReader(LanceFlightClient client, Map<String, Object> ticket) {
    super(client.allocator());
    stream = new ResumingStream(client, () -> after(ticket, rowsRead));
  }

  private static Map<String, Object> after(Map<String, Object> ticket, long rows) {
    if (rows == 0) {
      return ticket;
    }
    Long limit = (Long) ticket.get("limit");
    return Json.with(
        ticket,
        "offset",
        (Long) ticket.getOrDefault("offset", 0L) + rows,
        "limit",
        limit == null ? null : limit - rows);
  }

  @Override
  public boolean loadNextBatch() throws IOException {
    prepareLoadNextBatch();
    if (!stream.next()) {
      return false;
    }
    var batch = new VectorUnloader(stream.current().getRoot()).getRecordBatch();
    rowsRead += batch.getLength();
    bytesRead += batch.computeBodyLength();
    loadRecordBatch(batch);
    return true;
  }

  @Override
  public long bytesRead() {
    return bytesRead;
  }

  @Override
  public Dictionary lookup(long id) {
    return stream.current().getDictionaryProvider().lookup(id);
  }

  @Override
  public Set<Long> getDictionaryIds() {
    return stream.current().getDictionaryProvider().getDictionaryIds();
  }

  @Override
  public Map<Long, Dictionary> getDictionaryVectors() {
    Map<Long, Dictionary> byId = new HashMap<>();
    getDictionaryIds().forEach(id -> byId.put(id, lookup(id)));
    return byId;
  }

  @Override
  protected Schema readSchema() {
    return stream.current().getSchema();
  }

  @Override
  protected void closeReadSource() {
    stream.close();
  }
}
