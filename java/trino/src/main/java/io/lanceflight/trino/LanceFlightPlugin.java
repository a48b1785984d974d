package io.lanceflight.trino;

import static io.trino.spi.StandardErrorCode.NOT_SUPPORTED;

import io.lanceflight.LanceFlightClient;
import io.trino.spi.Plugin;
import io.trino.spi.TrinoException;
import io.trino.spi.connector.Connector;
import io.trino.spi.connector.ConnectorContext;
import io.trino.spi.connector.ConnectorFactory;
import java.util.List;
import java.util.Map;

/** The entry point that Trino loads. */
public final class LanceFlightPlugin implements Plugin {
  @Override
  public Iterable<ConnectorFactory> getConnectorFactories() {
    return List.of(new Factory());
  }

  private static final class Factory implements ConnectorFactory {
    /** The connector interfaces change between releases, and a mismatch shows only in a query. */
    private static final String TRINO_VERSION = "483";

    @Override
    public String getName() {
      return "lance_flight";
    }

    @Override
    public Connector create(
        String catalog, Map<String, String> properties, ConnectorContext context) {
      if (!context.getSpiVersion().equals(TRINO_VERSION)) {
        throw new TrinoException(
            NOT_SUPPORTED,
            "This lance-flight plugin is for Trino %s, not %s"
                .formatted(TRINO_VERSION, context.getSpiVersion()));
      }
      return new LanceFlightConnector(
          LanceFlightClient.connect(ConnectionProperties.parse(properties)),
          context.getTypeManager());
    }
  }
}
