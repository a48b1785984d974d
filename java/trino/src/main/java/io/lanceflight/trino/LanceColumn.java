package io.lanceflight.trino;

import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.type.RowType;
import io.trino.spi.type.Type;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * A column, a field inside structs, or a fact about a blob.
 *
 * @param path the names in the dataset, from the column inwards
 */
public record LanceColumn(List<String> path, Type type, Content content) implements ColumnHandle {
  /** What is read of the field at the path. */
  public enum Content {
    VALUE(""),
    BLOB_SIZE("__blob_size"),
    BLOB_URL("__blob_url");

    private final String suffix;

    Content(String suffix) {
      this.suffix = suffix;
    }
  }

  /** The name that a scan knows the field by. */
  String scanName() {
    return path.stream()
        .map(name -> name.contains(".") ? "`" + name + "`" : name)
        .collect(Collectors.joining("."));
  }

  /** The field of this row at an index. */
  LanceColumn field(int index) {
    RowType.Field field = ((RowType) type).getFields().get(index);
    return new LanceColumn(inside(path, field.getName().orElseThrow()), field.getType(), content);
  }

  static List<String> inside(List<String> path, String name) {
    return Stream.concat(path.stream(), Stream.of(name)).toList();
  }

  @Override
  public String toString() {
    return String.join(".", path) + content.suffix;
  }
}
