package io.lanceflight;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;

/** The Arrow field of a blob column. */
public final class BlobField {
  private static final String EXTENSION_KEY = "ARROW:extension:name";
  private static final String EXTENSION_NAME = "lance.blob.v2";

  private static final List<Field> CHILDREN =
      List.of(
          Field.nullable("data", ArrowType.LargeBinary.INSTANCE),
          Field.nullable("uri", ArrowType.Utf8.INSTANCE),
          Field.nullable("position", new ArrowType.Int(64, false)),
          Field.nullable("size", new ArrowType.Int(64, false)),
          Field.nullable("source_id", ArrowType.Utf8.INSTANCE));

  private BlobField() {}

  /** A blob column that holds no nulls. */
  public static Field create(String name) {
    return create(name, false, Map.of());
  }

  /** A blob column that may hold nulls. */
  public static Field nullable(String name) {
    return create(name, true, Map.of());
  }

  /**
   * A blob column with more metadata, such as {@code lance-encoding:blob-inline-size-threshold}.
   */
  public static Field create(String name, boolean nullable, Map<String, String> metadata) {
    Map<String, String> marked = new HashMap<>(metadata);
    marked.put(EXTENSION_KEY, EXTENSION_NAME);
    return new Field(
        name, new FieldType(nullable, ArrowType.Struct.INSTANCE, null, marked), CHILDREN);
  }

  /** Whether a field is a blob column: one to write, or one of a result in any form. */
  public static boolean isBlob(Field field) {
    Map<String, String> metadata = field.getMetadata();
    return EXTENSION_NAME.equals(metadata.get(EXTENSION_KEY))
        || "true".equals(metadata.get("lance_flight.blob"));
  }
}
