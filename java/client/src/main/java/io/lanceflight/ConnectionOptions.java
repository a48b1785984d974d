package io.lanceflight;

import java.io.IOException;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;

/**
 * How to reach a server. It holds the token and the contents of its PEM files, so it can be sent to
 * workers.
 */
public final class ConnectionOptions implements Serializable {
  private static final long serialVersionUID = 1L;
  private static final int DEFAULT_PORT = 8815;

  final String host;
  final int port;
  final boolean tls;
  final String token;
  final byte[] trustedCertificates;
  final byte[] clientCertificate;
  final byte[] clientKey;
  final Duration retryTime;

  private ConnectionOptions(Builder builder) {
    URI uri = URI.create(builder.url.contains("://") ? builder.url : "grpc://" + builder.url);
    if (uri.getHost() == null
        || !List.of("grpc", "grpc+tcp", "grpc+tls").contains(uri.getScheme())) {
      throw new IllegalArgumentException(
          "a server's address is grpc://HOST:PORT or grpc+tls://HOST:PORT, not " + builder.url);
    }
    host = uri.getHost();
    port = uri.getPort() < 0 ? DEFAULT_PORT : uri.getPort();
    token = builder.token;
    trustedCertificates = read(builder.trustedCertificates);
    clientCertificate = read(builder.clientCertificate);
    clientKey = read(builder.clientKey);
    tls =
        uri.getScheme().equals("grpc+tls")
            || trustedCertificates != null
            || clientCertificate != null;
    retryTime = builder.retryTime;
  }

  private static byte[] read(Path file) {
    try {
      return file == null ? null : Files.readAllBytes(file);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Starts from {@code grpc://HOST:PORT} or {@code grpc+tls://HOST:PORT}. */
  public static Builder builder(String url) {
    return new Builder(url);
  }

  @Override
  public String toString() {
    return (tls ? "grpc+tls://" : "grpc://") + host + ":" + port;
  }

  /** Builds {@link ConnectionOptions}. */
  public static final class Builder {
    private final String url;
    private String token;
    private Path trustedCertificates;
    private Path clientCertificate;
    private Path clientKey;
    private Duration retryTime = Duration.ofSeconds(30);

    private Builder(String url) {
      this.url = url;
    }

    public Builder withToken(String token) {
      this.token = token;
      return this;
    }

    /** Trusts the authorities in a PEM file, and turns TLS on. */
    public Builder withTrustedCertificates(Path pem) {
      trustedCertificates = pem;
      return this;
    }

    /** Shows a client certificate. The key is in PKCS#8 PEM. */
    public Builder withClientCertificate(Path certificate, Path key) {
      clientCertificate = certificate;
      clientKey = key;
      return this;
    }

    /** Sets how long an unavailable server is tried again: 30 seconds by default. */
    public Builder withRetryTime(Duration retryTime) {
      this.retryTime = retryTime;
      return this;
    }

    public ConnectionOptions build() {
      return new ConnectionOptions(this);
    }
  }
}
