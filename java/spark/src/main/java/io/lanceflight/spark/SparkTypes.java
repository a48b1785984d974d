package io.lanceflight.spark;

import io.lanceflight.BlobField;
import io.lanceflight.ScanOptions.BlobForm;
import java.util.List;
import org.apache.arrow.vector.types.FloatingPointPrecision;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.MetadataBuilder;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Spark's types for the protocol's portable ones. */
final class SparkTypes {
  /** Marks a column that holds blobs in a form that can be written back as such. */
  static final String BLOB_KEY = "lance_flight.blob";

  private static final int MAX_PRECISION = 38;

  private SparkTypes() {}

  static StructType of(List<Field> fields, BlobForm blobs) {
    return new StructType(
        fields.stream().map(field -> field(field, blobs)).toArray(StructField[]::new));
  }

  private static StructField field(Field field, BlobForm blobs) {
    MetadataBuilder metadata = new MetadataBuilder();
    if (BlobField.isBlob(field) && (blobs == BlobForm.BYTES || blobs == BlobForm.SOURCE)) {
      metadata.putString(BLOB_KEY, "true");
    }
    return new StructField(field.getName(), type(field, blobs), true, metadata.build());
  }

  private static DataType type(Field field, BlobForm blobs) {
    List<Field> children = field.getChildren();
    ArrowType type = field.getType();
    return switch (type.getTypeID()) {
      case Null -> DataTypes.NullType;
      case Bool -> DataTypes.BooleanType;
      case Int ->
          switch (((ArrowType.Int) type).getBitWidth()) {
            case 8 -> DataTypes.ByteType;
            case 16 -> DataTypes.ShortType;
            case 32 -> DataTypes.IntegerType;
            default -> DataTypes.LongType;
          };
      case FloatingPoint ->
          ((ArrowType.FloatingPoint) type).getPrecision() == FloatingPointPrecision.DOUBLE
              ? DataTypes.DoubleType
              : DataTypes.FloatType;
      case Decimal -> decimal((ArrowType.Decimal) type);
      case Utf8 -> DataTypes.StringType;
      case Binary -> DataTypes.BinaryType;
      case Date -> DataTypes.DateType;
      case Timestamp ->
          hasZone((ArrowType.Timestamp) type)
              ? DataTypes.TimestampType
              : DataTypes.TimestampNTZType;
      case Time, Duration -> DataTypes.createDayTimeIntervalType();
      case Struct -> of(children, blobs);
      case List -> DataTypes.createArrayType(type(children.get(0), blobs));
      case Map -> {
        List<Field> entry = children.get(0).getChildren();
        yield DataTypes.createMapType(type(entry.get(0), blobs), type(entry.get(1), blobs));
      }
      default ->
          throw new IllegalArgumentException(
              "column \"" + field.getName() + "\" is " + type + ", which Spark cannot hold");
    };
  }

  /** A decimal that Spark cannot hold is read as its digits. */
  private static DataType decimal(ArrowType.Decimal type) {
    int precision = type.getPrecision();
    int scale = type.getScale();
    return precision <= MAX_PRECISION && scale >= 0 && scale <= precision
        ? DataTypes.createDecimalType(precision, scale)
        : DataTypes.StringType;
  }

  static boolean hasZone(ArrowType.Timestamp type) {
    return type.getTimezone() != null && !type.getTimezone().isEmpty();
  }
}
