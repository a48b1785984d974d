package io.lanceflight.spark;

import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.time.temporal.ChronoUnit;
import java.util.HexFormat;
import java.util.Locale;
import java.util.Optional;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.FloatingPointPrecision;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.spark.sql.connector.expressions.Literal;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.unsafe.types.UTF8String;

/** Writes a literal for the server, if it compares with a stored column there as in Spark. */
final class LiteralText {
  private static final DateTimeFormatter TIME =
      DateTimeFormatter.ofPattern("uuuu-MM-dd HH:mm:ss.SSSSSS", Locale.ROOT);

  private LiteralText() {}

  static boolean isText(ArrowType type) {
    return type instanceof ArrowType.Utf8 || type instanceof ArrowType.LargeUtf8;
  }

  /** Spark has given the literal the type that it reads the column as. */
  static Optional<String> of(Literal<?> literal, ArrowType column) {
    Object value = literal.value();
    if (value == null) {
      return Optional.empty();
    }
    return switch (column.getTypeID()) {
      case Bool -> Optional.of(Boolean.toString((Boolean) value));
      case Int -> Optional.of(Long.toString(((Number) value).longValue()));
      case FloatingPoint -> floating((Number) value, (ArrowType.FloatingPoint) column);
      case Decimal ->
          value instanceof Decimal decimal
              ? Optional.of(decimal.toJavaBigDecimal().toPlainString())
              : Optional.empty();
      case Utf8, LargeUtf8 ->
          // Any other string type has a collation.
          DataTypes.StringType.equals(literal.dataType())
              ? text((UTF8String) value)
              : Optional.empty();
      case Binary, LargeBinary ->
          Optional.of("X'" + HexFormat.of().formatHex((byte[]) value) + "'");
      case Date -> date((Integer) value, (ArrowType.Date) column);
      case Timestamp -> timestamp((Long) value, (ArrowType.Timestamp) column);
      default -> Optional.empty();
    };
  }

  /** Both sides order NaN and -0.0 alike. The server would round a literal to a half float. */
  private static Optional<String> floating(Number value, ArrowType.FloatingPoint column) {
    return Optional.of(value.doubleValue())
        .filter(exact -> Double.isFinite(exact))
        .filter(exact -> column.getPrecision() != FloatingPointPrecision.HALF)
        .map(String::valueOf);
  }

  /** Spark's strings can hold bytes that are not UTF-8, which a ticket cannot. */
  private static Optional<String> text(UTF8String value) {
    return Optional.of(value.toString())
        .filter(text -> UTF8String.fromString(text).equals(value))
        .map(text -> "'" + text.replace("'", "''") + "'");
  }

  private static Optional<String> date(int days, ArrowType.Date column) {
    return Optional.of(LocalDate.ofEpochDay(days))
        .filter(date -> column.getUnit() == DateUnit.DAY && hasFourDigits(date.getYear()))
        .map(date -> "DATE '" + date + "'");
  }

  /** The server cuts a literal to the column's unit, and Spark cuts the column to microseconds. */
  private static Optional<String> timestamp(long micros, ArrowType.Timestamp column) {
    boolean exact =
        switch (column.getUnit()) {
          case SECOND -> micros % 1_000_000 == 0;
          case MILLISECOND -> micros % 1000 == 0;
          case MICROSECOND -> true;
          case NANOSECOND -> false;
        };
    Instant instant = Instant.EPOCH.plus(micros, ChronoUnit.MICROS);
    String offset = SparkTypes.hasZone(column) ? "+00:00" : "";
    return Optional.of(LocalDateTime.ofInstant(instant, ZoneOffset.UTC))
        .filter(time -> exact && hasFourDigits(time.getYear()))
        .map(time -> "TIMESTAMP '" + TIME.format(time) + offset + "'");
  }

  private static boolean hasFourDigits(int year) {
    return year >= 1 && year <= 9999;
  }
}
