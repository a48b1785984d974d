package io.lanceflight.trino;

import static io.trino.spi.type.TimeZoneKey.UTC_KEY;

import io.trino.spi.block.BlockBuilder;
import io.trino.spi.type.DateTimeEncoding;
import io.trino.spi.type.LongTimestamp;
import io.trino.spi.type.LongTimestampWithTimeZone;
import io.trino.spi.type.TimestampType;
import io.trino.spi.type.TimestampWithTimeZoneType;
import io.trino.spi.type.Type;
import java.time.Instant;
import org.apache.arrow.vector.types.TimeUnit;

/** Converts between Arrow's counts of a time unit and Trino's values of times and timestamps. */
final class Ticks {
  private static final long PICOS_PER_SECOND = 1_000_000_000_000L;

  private Ticks() {}

  static int digits(TimeUnit unit) {
    return switch (unit) {
      case SECOND -> 0;
      case MILLISECOND -> 3;
      case MICROSECOND -> 6;
      case NANOSECOND -> 9;
    };
  }

  private static long perSecond(TimeUnit unit) {
    return switch (unit) {
      case SECOND -> 1;
      case MILLISECOND -> 1_000;
      case MICROSECOND -> 1_000_000;
      case NANOSECOND -> 1_000_000_000;
    };
  }

  static long picos(TimeUnit unit) {
    return PICOS_PER_SECOND / perSecond(unit);
  }

  static Instant toInstant(long ticks, TimeUnit unit) {
    long perSecond = perSecond(unit);
    return Instant.ofEpochSecond(
        Math.floorDiv(ticks, perSecond), Math.floorMod(ticks, perSecond) * picos(unit) / 1000);
  }

  static long of(Instant instant, TimeUnit unit) {
    long fraction = instant.getNano() * 1000L / picos(unit);
    // The earliest second that fits does so only together with its fraction.
    long borrowed = instant.getEpochSecond() < 0 ? 1 : 0;
    return Math.addExact(
        Math.multiplyExact(instant.getEpochSecond() + borrowed, perSecond(unit)),
        fraction - borrowed * perSecond(unit));
  }

  /** Reads a value of either kind of timestamp. One without a zone is taken as UTC. */
  static Instant toInstant(Type type, Object value) {
    if (value instanceof LongTimestamp fine) {
      return toInstant(fine.getEpochMicros(), TimeUnit.MICROSECOND)
          .plusNanos(fine.getPicosOfMicro() / 1000);
    }
    if (value instanceof LongTimestampWithTimeZone fine) {
      return Instant.ofEpochMilli(fine.getEpochMillis()).plusNanos(fine.getPicosOfMilli() / 1000);
    }
    return type instanceof TimestampType
        ? toInstant((Long) value, TimeUnit.MICROSECOND)
        : Instant.ofEpochMilli(DateTimeEncoding.unpackMillisUtc((Long) value));
  }

  static void write(Type type, Instant instant, BlockBuilder out) {
    if (type instanceof TimestampType local) {
      long micros = of(instant, TimeUnit.MICROSECOND);
      if (local.isShort()) {
        type.writeLong(out, micros);
      } else {
        type.writeObject(out, new LongTimestamp(micros, instant.getNano() % 1000 * 1000));
      }
    } else if (((TimestampWithTimeZoneType) type).isShort()) {
      type.writeLong(out, DateTimeEncoding.packDateTimeWithZone(instant.toEpochMilli(), UTC_KEY));
    } else {
      type.writeObject(
          out,
          LongTimestampWithTimeZone.fromEpochMillisAndFraction(
              instant.toEpochMilli(), instant.getNano() % 1_000_000 * 1000, UTC_KEY));
    }
  }
}
