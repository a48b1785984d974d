package io.lanceflight.spark;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.FloatingPointPrecision;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DayTimeIntervalType;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.types.UserDefinedType;

/**
 * The Arrow fields that Spark's columns are sent as. All are nullable, because Spark's nullability
 * follows from the query, and the first write would fix it for good.
 */
final class ArrowFields {
  private static final String EXTENSION_KEY = "ARROW:extension:name";
  private static final String BLOB_EXTENSION = "lance.blob.v2";

  private static final List<String> THRESHOLD_KEYS =
      List.of(
          "lance-encoding:blob-inline-size-threshold",
          "lance-encoding:blob-dedicated-size-threshold",
          "lance-encoding:blob-pack-file-size-threshold");

  private static final Map<DataType, ArrowType> PLAIN =
      Map.ofEntries(
          Map.entry(DataTypes.NullType, ArrowType.Null.INSTANCE),
          Map.entry(DataTypes.BooleanType, ArrowType.Bool.INSTANCE),
          Map.entry(DataTypes.ByteType, new ArrowType.Int(8, true)),
          Map.entry(DataTypes.ShortType, new ArrowType.Int(16, true)),
          Map.entry(DataTypes.IntegerType, new ArrowType.Int(32, true)),
          Map.entry(DataTypes.LongType, new ArrowType.Int(64, true)),
          Map.entry(
              DataTypes.FloatType, new ArrowType.FloatingPoint(FloatingPointPrecision.SINGLE)),
          Map.entry(
              DataTypes.DoubleType, new ArrowType.FloatingPoint(FloatingPointPrecision.DOUBLE)),
          Map.entry(DataTypes.BinaryType, ArrowType.Binary.INSTANCE),
          Map.entry(DataTypes.DateType, new ArrowType.Date(DateUnit.DAY)),
          Map.entry(DataTypes.TimestampType, new ArrowType.Timestamp(TimeUnit.MICROSECOND, "UTC")),
          Map.entry(
              DataTypes.TimestampNTZType, new ArrowType.Timestamp(TimeUnit.MICROSECOND, null)));

  private ArrowFields() {}

  /** The stored fields are those of the dataset that is added to, if any. */
  static List<Field> of(StructType columns, List<Field> stored) {
    return Arrays.stream(columns.fields()).map(column -> column(column, stored)).toList();
  }

  private static Field column(StructField column, List<Field> stored) {
    Field match =
        stored.stream().filter(f -> f.getName().equals(column.name())).findAny().orElse(null);
    Field field = field(column.name(), column.dataType(), match);
    return new Field(
        column.name(),
        new FieldType(true, field.getType(), null, blobMetadata(column.metadata())),
        field.getChildren());
  }

  private static Map<String, String> blobMetadata(Metadata metadata) {
    Map<String, String> kept = new HashMap<>();
    if ("true".equals(text(metadata, SparkTypes.BLOB_KEY))
        || "true".equals(text(metadata, "lance-encoding:blob"))
        || BLOB_EXTENSION.equals(text(metadata, EXTENSION_KEY))) {
      kept.put(EXTENSION_KEY, BLOB_EXTENSION);
    }
    THRESHOLD_KEYS.stream()
        .filter(metadata::contains)
        .forEach(key -> kept.put(key, text(metadata, key)));
    return kept;
  }

  private static String text(Metadata metadata, String key) {
    return metadata.contains(key) ? String.valueOf(metadata.map().apply(key)) : null;
  }

  private static Field field(String name, DataType type, Field stored) {
    if (type instanceof UserDefinedType<?> defined) {
      return field(name, defined.sqlType(), stored);
    }
    if (type instanceof StructType struct) {
      List<Field> children = of(struct, stored == null ? List.of() : stored.getChildren());
      return new Field(name, FieldType.nullable(ArrowType.Struct.INSTANCE), children);
    }
    if (type instanceof ArrayType array) {
      Field item = field("item", array.elementType(), child(stored, 0));
      return new Field(name, FieldType.nullable(ArrowType.List.INSTANCE), List.of(item));
    }
    if (type instanceof MapType map) {
      Field key = field("key", map.keyType(), child(child(stored, 0), 0));
      List<Field> entry =
          List.of(
              new Field("key", FieldType.notNullable(key.getType()), key.getChildren()),
              field("value", map.valueType(), child(child(stored, 0), 1)));
      Field entries = new Field("entries", FieldType.notNullable(ArrowType.Struct.INSTANCE), entry);
      return new Field(name, FieldType.nullable(new ArrowType.Map(false)), List.of(entries));
    }
    return Field.nullable(name, leaf(name, type, stored == null ? null : stored.getType()));
  }

  private static Field child(Field field, int i) {
    return field == null || field.getChildren().size() <= i ? null : field.getChildren().get(i);
  }

  private static ArrowType leaf(String name, DataType type, ArrowType stored) {
    // Spark's timestamps are instants, so they suit a column of any zone.
    if (type.equals(DataTypes.TimestampType)
        && stored instanceof ArrowType.Timestamp zoned
        && SparkTypes.hasZone(zoned)) {
      return new ArrowType.Timestamp(TimeUnit.MICROSECOND, zoned.getTimezone());
    }
    if (type instanceof StringType) {
      return ArrowType.Utf8.INSTANCE;
    }
    if (type instanceof DecimalType decimal) {
      return new ArrowType.Decimal(decimal.precision(), decimal.scale(), 128);
    }
    if (type instanceof DayTimeIntervalType) {
      return new ArrowType.Duration(TimeUnit.MICROSECOND);
    }
    if (!PLAIN.containsKey(type)) {
      throw new IllegalArgumentException(
          "column \"%s\" is %s, which lance-flight cannot write; cast it"
              .formatted(name, type.catalogString()));
    }
    return PLAIN.get(type);
  }
}
