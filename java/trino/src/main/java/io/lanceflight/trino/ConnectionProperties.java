package io.lanceflight.trino;

import static io.trino.spi.StandardErrorCode.CONFIGURATION_INVALID;

import io.lanceflight.ConnectionOptions;
import io.trino.spi.TrinoException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;

/** The keys of a catalog's properties file. */
final class ConnectionProperties {
  private static final String SERVER = "lance-flight.server";
  private static final String TOKEN = "lance-flight.token";
  private static final String AUTHORITIES = "lance-flight.tls.trusted-certificates";
  private static final String CERTIFICATE = "lance-flight.tls.client-certificate";
  private static final String KEY = "lance-flight.tls.client-key";
  private static final String RETRY_SECONDS = "lance-flight.retry-seconds";
  private static final List<String> KNOWN =
      List.of(SERVER, TOKEN, AUTHORITIES, CERTIFICATE, KEY, RETRY_SECONDS);

  private ConnectionProperties() {}

  static ConnectionOptions parse(Map<String, String> properties) {
    for (String key : properties.keySet()) {
      require(KNOWN.contains(key), "Unknown property " + key + "; the known ones are " + KNOWN);
    }
    require(properties.containsKey(SERVER), SERVER + " is required, as in grpc://HOST:8815");
    require(
        properties.containsKey(CERTIFICATE) == properties.containsKey(KEY),
        CERTIFICATE + " and " + KEY + " go together");
    ConnectionOptions.Builder options =
        ConnectionOptions.builder(properties.get(SERVER))
            .withToken(properties.get(TOKEN))
            .withTrustedCertificates(file(properties, AUTHORITIES))
            .withClientCertificate(file(properties, CERTIFICATE), file(properties, KEY));
    String seconds = properties.get(RETRY_SECONDS);
    if (seconds != null) {
      require(seconds.matches("\\d{1,9}"), RETRY_SECONDS + " is a whole number, not " + seconds);
      options.withRetryTime(Duration.ofSeconds(Long.parseLong(seconds)));
    }
    try {
      return options.build();
    } catch (IllegalArgumentException e) {
      throw new TrinoException(CONFIGURATION_INVALID, SERVER + ": " + e.getMessage(), e);
    }
  }

  private static Path file(Map<String, String> properties, String key) {
    String name = properties.get(key);
    require(name == null || Files.isReadable(Path.of(name)), key + ": cannot read " + name);
    return name == null ? null : Path.of(name);
  }

  private static void require(boolean condition, String complaint) {
    if (!condition) {
      throw new TrinoException(CONFIGURATION_INVALID, complaint);
    }
  }
}
