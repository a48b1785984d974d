package io.lanceflight.trino;

import static io.trino.spi.StandardErrorCode.INVALID_TABLE_PROPERTY;
import static io.trino.spi.StandardErrorCode.NOT_SUPPORTED;
import static io.trino.spi.type.VarcharType.VARCHAR;

import io.lanceflight.BlobField;
import io.trino.spi.TrinoException;
import io.trino.spi.connector.ConnectorTableMetadata;
import io.trino.spi.session.PropertyMetadata;
import io.trino.spi.type.ArrayType;
import java.util.List;
import java.util.Map;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;

/** The fields of the dataset that a CREATE TABLE asks for. */
final class NewTable {
  static final String BLOB_COLUMNS = "blob_columns";
  static final PropertyMetadata<?> BLOB_COLUMNS_PROPERTY =
      new PropertyMetadata<>(
          BLOB_COLUMNS,
          "The VARBINARY columns to store as Lance blobs",
          new ArrayType(VARCHAR),
          List.class,
          null,
          false,
          List.class::cast,
          names -> names);

  private NewTable() {}

  static List<Field> fields(ConnectorTableMetadata table) {
    if (table.getComment().isPresent()
        || table.getColumns().stream().anyMatch(column -> column.getComment().isPresent())) {
      throw new TrinoException(NOT_SUPPORTED, "This connector does not store comments");
    }
    List<Field> fields =
        table.getColumns().stream()
            .map(c -> TypeMapping.toArrow(c.getName(), c.getType(), c.isNullable()))
            .toList();
    for (Object named : (List<?>) table.getProperties().getOrDefault(BLOB_COLUMNS, List.of())) {
      String name = String.valueOf(named);
      fields = withBlob(fields, List.of(name.split("\\.", -1)), name);
    }
    return fields;
  }

  /** Marks the binary field at a path, which passes through arrays without naming their items. */
  private static List<Field> withBlob(List<Field> fields, List<String> path, String name) {
    if (fields.stream().noneMatch(field -> field.getName().equalsIgnoreCase(path.get(0)))) {
      throw invalid(name, "no column");
    }
    List<String> rest = path.subList(1, path.size());
    return fields.stream()
        .map(f -> f.getName().equalsIgnoreCase(path.get(0)) ? withBlob(f, rest, name) : f)
        .toList();
  }

  private static Field withBlob(Field field, List<String> rest, String name) {
    if (field.getType() instanceof ArrowType.List) {
      Field item = withBlob(field.getChildren().get(0), rest, name);
      return new Field(field.getName(), field.getFieldType(), List.of(item));
    }
    if (!rest.isEmpty() && field.getType() instanceof ArrowType.Struct) {
      return new Field(
          field.getName(), field.getFieldType(), withBlob(field.getChildren(), rest, name));
    }
    if (!rest.isEmpty() || !(field.getType() instanceof ArrowType.Binary)) {
      throw invalid(name, "not VARBINARY");
    }
    Map<String, String> marker = BlobField.nullable(name).getMetadata();
    return new Field(
        field.getName(), new FieldType(field.isNullable(), field.getType(), null, marker), null);
  }

  private static TrinoException invalid(String name, String what) {
    return new TrinoException(
        INVALID_TABLE_PROPERTY, "%s names '%s', which is %s".formatted(BLOB_COLUMNS, name, what));
  }
}
