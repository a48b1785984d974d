package io.lanceflight.trino;

import static io.trino.spi.StandardErrorCode.NOT_SUPPORTED;
import static io.trino.spi.type.BigintType.BIGINT;
import static io.trino.spi.type.BooleanType.BOOLEAN;
import static io.trino.spi.type.DateType.DATE;
import static io.trino.spi.type.DoubleType.DOUBLE;
import static io.trino.spi.type.IntegerType.INTEGER;
import static io.trino.spi.type.RealType.REAL;
import static io.trino.spi.type.SmallintType.SMALLINT;
import static io.trino.spi.type.TinyintType.TINYINT;
import static io.trino.spi.type.VarbinaryType.VARBINARY;
import static io.trino.spi.type.VarcharType.VARCHAR;

import io.trino.spi.TrinoException;
import io.trino.spi.type.ArrayType;
import io.trino.spi.type.CharType;
import io.trino.spi.type.DecimalType;
import io.trino.spi.type.MapType;
import io.trino.spi.type.RowType;
import io.trino.spi.type.TimeType;
import io.trino.spi.type.TimestampType;
import io.trino.spi.type.TimestampWithTimeZoneType;
import io.trino.spi.type.Type;
import io.trino.spi.type.TypeOperators;
import io.trino.spi.type.VarcharType;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.FloatingPointPrecision;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;

/** Which Trino type stands for which of the server's portable Arrow types. */
final class TypeMapping {
  private static final Map<Type, ArrowType> PLAIN =
      Map.of(
          BOOLEAN, ArrowType.Bool.INSTANCE,
          TINYINT, new ArrowType.Int(8, true),
          SMALLINT, new ArrowType.Int(16, true),
          INTEGER, new ArrowType.Int(32, true),
          BIGINT, new ArrowType.Int(64, true),
          REAL, new ArrowType.FloatingPoint(FloatingPointPrecision.SINGLE),
          DOUBLE, new ArrowType.FloatingPoint(FloatingPointPrecision.DOUBLE),
          VARCHAR, ArrowType.Utf8.INSTANCE,
          VARBINARY, ArrowType.Binary.INSTANCE,
          DATE, new ArrowType.Date(DateUnit.DAY));

  private final TypeOperators operators;

  TypeMapping(TypeOperators operators) {
    this.operators = operators;
  }

  /** Is empty if Trino has no type for the field, or for something in it. */
  Optional<Type> toTrino(Field field) {
    List<Field> children =
        field.getType() instanceof ArrowType.Map
            ? field.getChildren().get(0).getChildren()
            : field.getChildren();
    List<Type> inner = children.stream().flatMap(child -> toTrino(child).stream()).toList();
    if (inner.size() < children.size()) {
      return Optional.empty();
    }
    return switch (field.getType().getTypeID()) {
      case List -> Optional.of(new ArrayType(inner.get(0)));
      case Map -> Optional.of(new MapType(inner.get(0), inner.get(1), operators));
      case Struct -> inner.isEmpty() ? Optional.empty() : Optional.of(rowOf(children, inner));
      default -> Optional.ofNullable(leafOf(field.getType()));
    };
  }

  private static Type rowOf(List<Field> fields, List<Type> types) {
    return RowType.from(
        IntStream.range(0, fields.size())
            .mapToObj(i -> RowType.field(fields.get(i).getName(), types.get(i)))
            .toList());
  }

  private static Type leafOf(ArrowType type) {
    if (type instanceof ArrowType.Decimal decimal) {
      int scale = decimal.getScale();
      return decimal.getBitWidth() == 128 && 0 <= scale && scale <= decimal.getPrecision()
          ? DecimalType.createDecimalType(decimal.getPrecision(), scale)
          : null;
    }
    if (type instanceof ArrowType.Time time) {
      return TimeType.createTimeType(Ticks.digits(time.getUnit()));
    }
    if (type instanceof ArrowType.Timestamp timestamp) {
      int digits = Ticks.digits(timestamp.getUnit());
      return timestamp.getTimezone() == null || timestamp.getTimezone().isEmpty()
          ? TimestampType.createTimestampType(digits)
          : TimestampWithTimeZoneType.createTimestampWithTimeZoneType(digits);
    }
    if (type instanceof ArrowType.Duration) {
      return BIGINT;
    }
    return PLAIN.keySet().stream().filter(t -> PLAIN.get(t).equals(type)).findAny().orElse(null);
  }

  static Field toArrow(String name, Type type, boolean nullable) {
    ArrowType own;
    List<Field> children = new ArrayList<>();
    if (type instanceof ArrayType array) {
      own = ArrowType.List.INSTANCE;
      children.add(toArrow("item", array.getElementType(), true));
    } else if (type instanceof MapType map) {
      own = new ArrowType.Map(false);
      List<Field> pair =
          List.of(
              toArrow("key", map.getKeyType(), false), toArrow("value", map.getValueType(), true));
      children.add(new Field("entries", FieldType.notNullable(ArrowType.Struct.INSTANCE), pair));
    } else if (type instanceof RowType row) {
      own = ArrowType.Struct.INSTANCE;
      for (RowType.Field field : row.getFields()) {
        String inner = field.getName().orElseThrow(() -> unsupported(type, "name its fields"));
        children.add(toArrow(inner, field.getType(), true));
      }
    } else {
      own = leafOf(type);
    }
    return new Field(name, new FieldType(nullable, own, null), children);
  }

  private static ArrowType leafOf(Type type) {
    if (type instanceof VarcharType || type instanceof CharType) {
      return ArrowType.Utf8.INSTANCE;
    }
    if (type instanceof DecimalType decimal) {
      return new ArrowType.Decimal(decimal.getPrecision(), decimal.getScale(), 128);
    }
    if (type instanceof TimeType time) {
      return new ArrowType.Time(unit(type, time.getPrecision()), time.getPrecision() > 3 ? 64 : 32);
    }
    if (type instanceof TimestampType timestamp) {
      return new ArrowType.Timestamp(unit(type, timestamp.getPrecision()), null);
    }
    if (type instanceof TimestampWithTimeZoneType timestamp) {
      return new ArrowType.Timestamp(unit(type, timestamp.getPrecision()), "UTC");
    }
    if (!PLAIN.containsKey(type)) {
      throw unsupported(type, "cast it to another");
    }
    return PLAIN.get(type);
  }

  private static TimeUnit unit(Type type, int digits) {
    return Arrays.stream(TimeUnit.values())
        .filter(unit -> Ticks.digits(unit) >= digits)
        .findFirst()
        .orElseThrow(() -> unsupported(type, "cast it to a precision of at most 9"));
  }

  private static TrinoException unsupported(Type type, String advice) {
    return new TrinoException(
        NOT_SUPPORTED, "Lance cannot store the type " + type.getDisplayName() + "; " + advice);
  }
}
