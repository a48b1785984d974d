package io.lanceflight.trino;

import static io.trino.spi.StandardErrorCode.NUMERIC_VALUE_OUT_OF_RANGE;
import static io.trino.spi.type.RealType.REAL;

import io.airlift.slice.Slice;
import io.lanceflight.Reason;
import io.trino.spi.TrinoException;
import io.trino.spi.block.Block;
import io.trino.spi.block.SqlMap;
import io.trino.spi.block.SqlRow;
import io.trino.spi.type.ArrayType;
import io.trino.spi.type.CharType;
import io.trino.spi.type.Chars;
import io.trino.spi.type.DecimalType;
import io.trino.spi.type.Decimals;
import io.trino.spi.type.MapType;
import io.trino.spi.type.RowType;
import io.trino.spi.type.Type;
import io.trino.spi.type.TypeUtils;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.arrow.vector.BaseFixedWidthVector;
import org.apache.arrow.vector.BaseIntVector;
import org.apache.arrow.vector.BaseVariableWidthVector;
import org.apache.arrow.vector.BitVector;
import org.apache.arrow.vector.DateMilliVector;
import org.apache.arrow.vector.DecimalVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.FixedSizeBinaryVector;
import org.apache.arrow.vector.Float4Vector;
import org.apache.arrow.vector.Float8Vector;
import org.apache.arrow.vector.TimeStampVector;
import org.apache.arrow.vector.complex.ListVector;
import org.apache.arrow.vector.complex.MapVector;
import org.apache.arrow.vector.complex.StructVector;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;

/** Copies Trino's blocks into Arrow vectors. */
final class Vectors {
  /** Copies the value at a position of a block to a row of a vector. Rows come in order. */
  private interface Copier {
    void copy(Block from, int position, int row);
  }

  private Vectors() {}

  static void fill(FieldVector vector, Type type, Block block) {
    vector.setInitialCapacity(block.getPositionCount());
    vector.allocateNew();
    Copier copier = nullable(vector, type);
    try {
      for (int row = 0; row < block.getPositionCount(); row++) {
        copier.copy(block, row, row);
      }
    } catch (ArithmeticException e) {
      throw new TrinoException(
          NUMERIC_VALUE_OUT_OF_RANGE,
          "Column %s holds a timestamp out of range; nanoseconds span the years 1678 to 2261"
              .formatted(vector.getName()),
          e);
    }
  }

  /** A row that is not set is null. */
  private static Copier nullable(FieldVector vector, Type type) {
    Copier present = present(vector, type);
    return (from, position, row) -> {
      if (!from.isNull(position)) {
        present.copy(from, position, row);
      }
    };
  }

  private static Copier present(FieldVector vector, Type type) {
    if (type instanceof ArrayType array) {
      return array((ListVector) vector, array);
    }
    if (type instanceof MapType map) {
      return map((MapVector) vector, map);
    }
    if (type instanceof RowType row) {
      return row((StructVector) vector, row);
    }
    if (vector instanceof BaseVariableWidthVector bytes) {
      return (from, at, row) -> {
        Slice value = type.getSlice(from, at);
        value = type instanceof CharType padded ? Chars.padSpaces(value, padded) : value;
        bytes.setSafe(row, value.byteArray(), value.byteArrayOffset(), value.length());
      };
    }
    if (vector instanceof FixedSizeBinaryVector fixed) {
      return (from, at, row) -> fixed.setSafe(row, ofWidth(fixed, type.getSlice(from, at)));
    }
    if (vector instanceof DateMilliVector dates) {
      return (from, at, row) ->
          dates.setSafe(row, Duration.ofDays(type.getLong(from, at)).toMillis());
    }
    if (vector instanceof BitVector bits) {
      return (from, at, row) -> bits.setSafe(row, type.getBoolean(from, at) ? 1 : 0);
    }
    if (vector instanceof BaseIntVector integers) {
      return (from, at, row) -> integers.setWithPossibleTruncate(row, type.getLong(from, at));
    }
    if (vector instanceof Float4Vector reals) {
      return (from, at, row) -> reals.setSafe(row, REAL.getFloat(from, at));
    }
    if (vector instanceof Float8Vector doubles) {
      return (from, at, row) -> doubles.setSafe(row, type.getDouble(from, at));
    }
    if (vector instanceof DecimalVector decimals) {
      return (from, at, row) ->
          decimals.setSafe(row, Decimals.readBigDecimal((DecimalType) type, from, at));
    }
    if (vector instanceof TimeStampVector timestamps) {
      TimeUnit unit = ((ArrowType.Timestamp) vector.getField().getType()).getUnit();
      return (from, at, row) ->
          timestamps.setSafe(
              row,
              Ticks.of(Ticks.toInstant(type, TypeUtils.readNativeValue(type, from, at)), unit));
    }
    return counted((BaseFixedWidthVector) vector, type);
  }

  private static byte[] ofWidth(FixedSizeBinaryVector vector, Slice value) {
    if (value.length() != vector.getByteWidth()) {
      throw Failures.of(
          Reason.SCHEMA_MISMATCH,
          "column %s holds values of %d bytes, not %d"
              .formatted(vector.getName(), vector.getByteWidth(), value.length()));
    }
    return value.getBytes();
  }

  /** Dates, times and durations, which are counts of 32 or 64 bits. */
  private static Copier counted(BaseFixedWidthVector vector, Type type) {
    long step =
        vector.getField().getType() instanceof ArrowType.Time time
            ? Ticks.picos(time.getUnit())
            : 1;
    return (from, at, row) -> {
      long count = type.getLong(from, at) / step;
      vector.setIndexDefined(row);
      if (vector.getTypeWidth() == Integer.BYTES) {
        vector.getDataBuffer().setInt((long) Integer.BYTES * row, (int) count);
      } else {
        vector.getDataBuffer().setLong((long) Long.BYTES * row, count);
      }
    };
  }

  private static Copier array(ListVector list, ArrayType type) {
    Copier item = nullable(list.getDataVector(), type.getElementType());
    return (from, at, row) -> {
      Block items = type.getObject(from, at);
      int first = list.startNewValue(row);
      for (int i = 0; i < items.getPositionCount(); i++) {
        item.copy(items, i, first + i);
      }
      list.endValue(row, items.getPositionCount());
    };
  }

  private static Copier map(MapVector map, MapType type) {
    StructVector entries = (StructVector) map.getDataVector();
    Copier key = nullable(entries.getChildrenFromFields().get(0), type.getKeyType());
    Copier value = nullable(entries.getChildrenFromFields().get(1), type.getValueType());
    return (from, at, row) -> {
      SqlMap pairs = type.getObject(from, at);
      int first = map.startNewValue(row);
      for (int i = 0; i < pairs.getSize(); i++) {
        entries.setIndexDefined(first + i);
        key.copy(pairs.getRawKeyBlock(), pairs.getRawOffset() + i, first + i);
        value.copy(pairs.getRawValueBlock(), pairs.getRawOffset() + i, first + i);
      }
      map.endValue(row, pairs.getSize());
    };
  }

  private static Copier row(StructVector struct, RowType type) {
    List<FieldVector> children = struct.getChildrenFromFields();
    List<Copier> fields =
        IntStream.range(0, children.size())
            .mapToObj(i -> nullable(children.get(i), type.getFields().get(i).getType()))
            .toList();
    return (from, at, row) -> {
      SqlRow values = type.getObject(from, at);
      struct.setIndexDefined(row);
      for (int i = 0; i < fields.size(); i++) {
        fields.get(i).copy(values.getRawFieldBlock(i), values.getRawIndex(), row);
      }
    };
  }
}
