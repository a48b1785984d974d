package io.lanceflight.spark;

import java.util.Map;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableProvider;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.sources.DataSourceRegister;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** What {@code format("lance-flight")} names. */
public final class LanceFlightSource implements TableProvider, DataSourceRegister {
  /** A load asks for the schema and then for the table, and both must be of one version. */
  private Snapshot inferred;

  @Override
  public String shortName() {
    return "lance-flight";
  }

  /** So that a write brings its own schema, and needs no dataset yet. */
  @Override
  public boolean supportsExternalMetadata() {
    return true;
  }

  @Override
  public StructType inferSchema(CaseInsensitiveStringMap options) {
    inferred = Snapshot.open(new Options(options));
    return inferred.schema();
  }

  @Override
  public Table getTable(StructType schema, Transform[] partitioning, Map<String, String> options) {
    if (partitioning.length > 0) {
      throw new IllegalArgumentException("a Lance dataset has no partitions; drop partitionBy");
    }
    Snapshot snapshot = inferred;
    inferred = null;
    return new LanceFlightTable(new Options(options), schema, snapshot);
  }
}
