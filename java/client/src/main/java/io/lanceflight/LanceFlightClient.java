package io.lanceflight;

import java.io.ByteArrayInputStream;
import java.nio.Buffer;
import java.nio.charset.StandardCharsets;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.Callable;
import org.apache.arrow.flight.Action;
import org.apache.arrow.flight.CallOption;
import org.apache.arrow.flight.FlightCallHeaders;
import org.apache.arrow.flight.FlightClient;
import org.apache.arrow.flight.FlightDescriptor;
import org.apache.arrow.flight.HeaderCallOption;
import org.apache.arrow.flight.Location;
import org.apache.arrow.flight.Result;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.util.AutoCloseables;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.types.pojo.Schema;

/**
 * A connection to a server, which threads may share. Close it after all that was read through it.
 */
public final class LanceFlightClient implements AutoCloseable {
  /** The actions that the protocol makes safe to send again by a {@code request} name. */
  static final Set<String> NAMED =
      Set.of(
          "delete",
          "update",
          "compact",
          "create_index",
          "drop_index",
          "restore",
          "drop_columns",
          "rename_columns",
          "tag",
          "untag",
          "drop");

  final FlightClient flight;
  final CallOption headers;
  private final ConnectionOptions options;
  private final BufferAllocator allocator;
  private final BufferAllocator owned;

  private LanceFlightClient(ConnectionOptions options, BufferAllocator given) {
    // Without this, reads work and puts fail with a message that names no cause.
    if (!Buffer.class.getModule().isOpen("java.nio", BufferAllocator.class.getModule())) {
      throw new IllegalStateException(
          "Arrow needs the JVM flag --add-opens=java.base/java.nio=ALL-UNNAMED");
    }
    this.options = options;
    owned = given == null ? newAllocator() : null;
    allocator = given == null ? owned : given;
    Location location =
        options.tls
            ? Location.forGrpcTls(options.host, options.port)
            : Location.forGrpcInsecure(options.host, options.port);
    FlightClient.Builder builder = FlightClient.builder(allocator, location);
    if (options.trustedCertificates != null) {
      builder.trustedCertificates(new ByteArrayInputStream(options.trustedCertificates));
    }
    if (options.clientCertificate != null) {
      builder.clientCertificate(
          new ByteArrayInputStream(options.clientCertificate),
          new ByteArrayInputStream(options.clientKey));
    }
    flight = builder.build();
    FlightCallHeaders callHeaders = new FlightCallHeaders();
    if (options.token != null) {
      callHeaders.insert("authorization", "Bearer " + options.token);
    }
    headers = new HeaderCallOption(callHeaders);
  }

  private static BufferAllocator newAllocator() {
    try {
      return new RootAllocator();
    } catch (ExceptionInInitializerError e) {
      throw new IllegalStateException(
          "Arrow could not start; from Java 24 it needs the JVM flag"
              + " --sun-misc-unsafe-memory-access=allow",
          e);
    }
  }

  /** Connects to {@code grpc://HOST:PORT}, with no token. */
  public static LanceFlightClient connect(String url) {
    return connect(ConnectionOptions.builder(url).build());
  }

  /** Connects with an allocator of the client's own. */
  public static LanceFlightClient connect(ConnectionOptions options) {
    return new LanceFlightClient(options, null);
  }

  /** Connects with the caller's allocator, which stays the caller's to close. */
  public static LanceFlightClient connect(ConnectionOptions options, BufferAllocator allocator) {
    return new LanceFlightClient(options, allocator);
  }

  /** The allocator of all that is read. */
  public BufferAllocator allocator() {
    return allocator;
  }

  /** The names of the datasets that the token may read. */
  public List<String> listDatasets() {
    return listDatasets("", false);
  }

  /** Those that start with a prefix. The others cost the server nothing. */
  public List<String> listDatasets(String prefix, boolean ignoreCase) {
    Map<String, ?> body = Map.of("prefix", prefix, "ignore_case", ignoreCase);
    List<?> names = (List<?>) action("list_datasets", body).get("datasets");
    return names.stream().map(String.class::cast).toList();
  }

  /**
   * Runs any of the protocol's actions, such as {@code compact} or {@code cleanup}, and returns its
   * JSON result. A change takes effect once however often it is retried, since it is sent under a
   * {@code request} name: that of the body, or else a fresh one.
   */
  public Map<String, Object> action(String name, Map<String, ?> body) {
    Map<String, Object> request = new LinkedHashMap<>(body);
    if (NAMED.contains(name)) {
      request.putIfAbsent("request", UUID.randomUUID().toString());
    }
    Action action = new Action(name, Json.encode(request));
    return retry(
        () -> {
          Iterator<Result> results = flight.doAction(action, headers);
          Map<String, Object> result = Json.decode(results.next().getBody());
          results.forEachRemaining(ignored -> {});
          return result;
        });
  }

  /** Reads one part of a scan that {@link Dataset#split} divided, perhaps in another process. */
  public ArrowReader read(ScanSplit split) {
    return new ScanReader(this, Json.decode(split.ticket().getBytes(StandardCharsets.UTF_8)));
  }

  Schema schemaOf(Map<String, Object> ticket) {
    FlightDescriptor descriptor = FlightDescriptor.command(Json.encode(ticket));
    return retry(() -> flight.getSchema(descriptor, headers).getSchema());
  }

  Backoff backoff() {
    return new Backoff(options.retryTime);
  }

  <T> T retry(Callable<T> call) {
    Backoff backoff = backoff();
    while (true) {
      try {
        return call.call();
      } catch (Exception e) {
        backoff.awaitOrThrow(e);
      }
    }
  }

  /** Reads the result of a SELECT. The reader must be closed. */
  public ArrowReader sql(String query) {
    return new ScanReader(this, Map.of("op", "sql", "query", query));
  }

  @Override
  public void close() {
    try {
      AutoCloseables.close(flight, owned);
    } catch (Exception e) {
      throw LanceFlightException.from(e);
    }
  }
}
