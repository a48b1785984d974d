package io.lanceflight.trino;

import static io.trino.spi.type.BigintType.BIGINT;
import static io.trino.spi.type.DateType.DATE;
import static io.trino.spi.type.DoubleType.DOUBLE;
import static io.trino.spi.type.RealType.REAL;
import static java.time.format.DateTimeFormatter.ISO_LOCAL_DATE_TIME;
import static java.time.format.DateTimeFormatter.ISO_LOCAL_TIME;

import io.airlift.slice.Slice;
import io.airlift.slice.Slices;
import io.trino.spi.predicate.Domain;
import io.trino.spi.predicate.Range;
import io.trino.spi.predicate.ValueSet;
import io.trino.spi.type.DecimalType;
import io.trino.spi.type.Int128;
import io.trino.spi.type.TimeType;
import io.trino.spi.type.TimestampType;
import io.trino.spi.type.TimestampWithTimeZoneType;
import io.trino.spi.type.Type;
import io.trino.spi.type.VarcharType;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.ZoneOffset;
import java.util.HexFormat;
import java.util.Optional;
import java.util.StringJoiner;
import java.util.stream.Collectors;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.FloatingPointPrecision;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;

/** Spells Trino's domains as the server's filters, where both select exactly the same rows. */
final class Conditions {
  /** The server tests ranges one by one, but looks a list up in a hash set. */
  private static final int MAX_RANGES = 64;

  private static final Instant FIRST_INSTANT = Instant.parse("0001-01-01T00:00:00Z");
  private static final Instant LAST_INSTANT = Instant.parse("9999-12-31T23:59:59.999999999Z");

  /** A value that has no exact literal. */
  private static final class Unspellable extends Exception {
    private static final long serialVersionUID = 1L;
  }

  private final String name;
  private final Type type;

  private Conditions(String name, Type type) {
    this.name = name;
    this.type = type;
  }

  /** A condition that holds for the rows in the domain and for no others, if there is one. */
  static Optional<String> exact(LanceColumn column, Field stored, Domain domain) {
    boolean onlyNullness = domain.getValues().isAll() || domain.getValues().isNone();
    return column.content() == LanceColumn.Content.VALUE && (onlyNullness || comparesAlike(stored))
        ? new Conditions(quoted(column), column.type()).spell(domain)
        : Optional.empty();
  }

  /**
   * A condition that spares the payloads of blobs whose size is outside the domain. It also holds
   * for references to whole objects, whose descriptors record the size 0.
   */
  static Optional<String> loose(LanceColumn column, Domain domain) {
    String size = quoted(column) + ".`size`";
    return column.content() == LanceColumn.Content.BLOB_SIZE
        ? new Conditions(size, BIGINT).spell(domain.union(Domain.singleValue(BIGINT, 0L)))
        : Optional.empty();
  }

  private static String quoted(LanceColumn column) {
    return column.path().stream()
        .map(part -> "`" + part.replace("`", "``") + "`")
        .collect(Collectors.joining("."));
  }

  private static boolean comparesAlike(Field stored) {
    if (stored.getMetadata().containsKey(ArrowType.ExtensionType.EXTENSION_METADATA_KEY_NAME)) {
      return false;
    }
    ArrowType type = stored.getType();
    return switch (type.getTypeID()) {
      case Bool, Int, Decimal, Utf8, LargeUtf8, Binary, LargeBinary, Time, Timestamp -> true;
      case Date -> ((ArrowType.Date) type).getUnit() == DateUnit.DAY;
      case FloatingPoint ->
          ((ArrowType.FloatingPoint) type).getPrecision() != FloatingPointPrecision.HALF;
      default -> false;
    };
  }

  private Optional<String> spell(Domain domain) {
    ValueSet values = domain.getValues();
    if (domain.isAll() || domain.isNone()) {
      return Optional.empty();
    }
    if (values.isNone() || values.isAll()) {
      return Optional.of(name + (values.isNone() ? " IS NULL" : " IS NOT NULL"));
    }
    try {
      String test = values(values);
      return Optional.of("(" + test + (domain.isNullAllowed() ? " OR " + name + " IS NULL)" : ")"));
    } catch (Unspellable e) {
      return Optional.empty();
    }
  }

  private String values(ValueSet values) throws Unspellable {
    if (values.isDiscreteSet()) {
      return name + " IN " + list(values);
    }
    boolean floating = type.equals(REAL) || type.equals(DOUBLE);
    if (!floating && values.complement().isDiscreteSet()) {
      return name + " NOT IN " + list(values.complement());
    }
    if (values.getRanges().getRangeCount() > MAX_RANGES) {
      throw new Unspellable();
    }
    StringJoiner any = new StringJoiner(" OR ");
    for (Range range : values.getRanges().getOrderedRanges()) {
      // The server counts NaN as the greatest number. In Trino it is in no range.
      any.add(range(range) + (floating ? " AND NOT isnan(" + name + ")" : ""));
    }
    return any.toString();
  }

  private String list(ValueSet values) throws Unspellable {
    StringJoiner list = new StringJoiner(", ", "(", ")");
    for (Object value : values.getDiscreteSet()) {
      list.add(literal(value));
    }
    return list.toString();
  }

  private String range(Range range) throws Unspellable {
    StringJoiner all = new StringJoiner(" AND ");
    if (!range.isLowUnbounded()) {
      all.add(
          name + (range.isLowInclusive() ? " >= " : " > ") + literal(range.getLowBoundedValue()));
    }
    if (!range.isHighUnbounded()) {
      all.add(
          name + (range.isHighInclusive() ? " <= " : " < ") + literal(range.getHighBoundedValue()));
    }
    return all.toString();
  }

  private String literal(Object value) throws Unspellable {
    if (type.equals(REAL) || type.equals(DOUBLE)) {
      double real =
          value instanceof Long bits ? Float.intBitsToFloat(bits.intValue()) : (Double) value;
      require(Double.isFinite(real));
      return Double.toString(real);
    }
    if (type instanceof DecimalType decimal) {
      BigInteger unscaled =
          value instanceof Int128 wide ? wide.toBigInteger() : BigInteger.valueOf((Long) value);
      return new BigDecimal(unscaled, decimal.getScale()).toPlainString();
    }
    if (type instanceof VarcharType) {
      String text = ((Slice) value).toStringUtf8();
      require(Slices.utf8Slice(text).equals(value));
      return "'" + text.replace("'", "''") + "'";
    }
    if (value instanceof Slice bytes) {
      return "X'" + HexFormat.of().formatHex(bytes.getBytes()) + "'";
    }
    if (type.equals(DATE)) {
      return "DATE '" + utc(Instant.EPOCH.plus(Duration.ofDays((Long) value))).toLocalDate() + "'";
    }
    if (type instanceof TimeType) {
      return "'" + ISO_LOCAL_TIME.format(LocalTime.ofNanoOfDay((Long) value / 1000)) + "'";
    }
    if (type instanceof TimestampType || type instanceof TimestampWithTimeZoneType) {
      // The server reads a string beside a timestamp with all its digits.
      String zone = type instanceof TimestampType ? "" : "Z";
      return "'" + ISO_LOCAL_DATE_TIME.format(utc(Ticks.toInstant(type, value))) + zone + "'";
    }
    return value.toString();
  }

  private static LocalDateTime utc(Instant instant) throws Unspellable {
    require(!instant.isBefore(FIRST_INSTANT) && !instant.isAfter(LAST_INSTANT));
    // Digits beyond microseconds are counted in 64 bits of nanoseconds, which span fewer years.
    require(
        instant.getNano() % 1000 == 0
            || Math.abs(instant.getEpochSecond()) < Long.MAX_VALUE / 1_000_000_000);
    return LocalDateTime.ofInstant(instant, ZoneOffset.UTC);
  }

  private static void require(boolean spellable) throws Unspellable {
    if (!spellable) {
      throw new Unspellable();
    }
  }
}
