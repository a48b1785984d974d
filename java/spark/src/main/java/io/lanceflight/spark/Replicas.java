package io.lanceflight.spark;

import io.lanceflight.ConnectionOptions;
import io.lanceflight.LanceFlightClient;
import io.lanceflight.LanceFlightException;
import io.lanceflight.Reason;
import java.io.Serializable;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import org.apache.spark.TaskContext;

/** The servers of one root. The driver resolves them, with their token and certificates. */
record Replicas(List<ConnectionOptions> servers) implements Serializable {
  static Replicas of(Options options) {
    List<String> addresses =
        options
            .text("server")
            .or(() -> options.text("url"))
            .or(() -> options.text("uri"))
            .or(() -> environment("LANCE_FLIGHT_SERVER"))
            .map(Options::split)
            .orElse(List.of());
    if (addresses.isEmpty()) {
      throw new IllegalArgumentException(
          "set the option \"server\", or LANCE_FLIGHT_SERVER, to grpc://HOST:PORT");
    }
    return new Replicas(addresses.stream().map(address -> server(address, options)).toList());
  }

  private static ConnectionOptions server(String address, Options options) {
    ConnectionOptions.Builder server = ConnectionOptions.builder(address);
    options.text("token").or(() -> environment("LANCE_FLIGHT_TOKEN")).ifPresent(server::withToken);
    options.text("tls_ca").map(Path::of).ifPresent(server::withTrustedCertificates);
    options.number("retry_seconds").map(Duration::ofSeconds).ifPresent(server::withRetryTime);
    Optional<Path> certificate = options.text("tls_cert").map(Path::of);
    Optional<Path> key = options.text("tls_key").map(Path::of);
    if (certificate.isPresent() != key.isPresent()) {
      throw new IllegalArgumentException("give both \"tls_cert\" and \"tls_key\", or neither");
    }
    certificate.ifPresent(file -> server.withClientCertificate(file, key.get()));
    return server.build();
  }

  private static Optional<String> environment(String name) {
    return Optional.ofNullable(System.getenv(name)).filter(value -> !value.isEmpty());
  }

  /** Spreads tasks over the replicas, and sends a task's next attempt to the next one. */
  LanceFlightClient connectForTask() {
    TaskContext task = TaskContext.get();
    return LanceFlightClient.connect(
        servers.get((task.partitionId() + task.attemptNumber()) % servers.size()));
  }

  /** Runs calls that are safe to repeat, on the first replica that answers. */
  <T> T call(Function<LanceFlightClient, T> calls) {
    for (int i = 0; ; i++) {
      try (LanceFlightClient client = LanceFlightClient.connect(servers.get(i))) {
        return calls.apply(client);
      } catch (LanceFlightException e) {
        if (e.reason() != Reason.UNAVAILABLE) {
          throw e;
        }
        if (i == servers.size() - 1) {
          throw new IllegalStateException("cannot reach " + servers + ": " + e.getMessage(), e);
        }
      }
    }
  }
}
