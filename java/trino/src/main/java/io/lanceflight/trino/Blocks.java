package io.lanceflight.trino;

import static io.trino.spi.StandardErrorCode.NUMERIC_VALUE_OUT_OF_RANGE;
import static io.trino.spi.type.RealType.REAL;

import io.airlift.slice.Slices;
import io.trino.spi.TrinoException;
import io.trino.spi.block.ArrayBlockBuilder;
import io.trino.spi.block.Block;
import io.trino.spi.block.BlockBuilder;
import io.trino.spi.block.MapBlockBuilder;
import io.trino.spi.block.RowBlockBuilder;
import io.trino.spi.block.VariableWidthBlock;
import io.trino.spi.type.ArrayType;
import io.trino.spi.type.DecimalType;
import io.trino.spi.type.Int128;
import io.trino.spi.type.MapType;
import io.trino.spi.type.RowType;
import io.trino.spi.type.Type;
import java.time.DateTimeException;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.vector.BaseFixedWidthVector;
import org.apache.arrow.vector.BaseIntVector;
import org.apache.arrow.vector.BaseVariableWidthVector;
import org.apache.arrow.vector.BitVector;
import org.apache.arrow.vector.DecimalVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.Float4Vector;
import org.apache.arrow.vector.Float8Vector;
import org.apache.arrow.vector.TimeStampVector;
import org.apache.arrow.vector.complex.ListVector;
import org.apache.arrow.vector.complex.MapVector;
import org.apache.arrow.vector.complex.StructVector;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;

/** Copies Arrow vectors of the portable types into Trino's blocks. */
final class Blocks {
  /** Appends a vector's row to a block. */
  private interface Copier {
    void copy(int row, BlockBuilder to);
  }

  private Blocks() {}

  static Block of(FieldVector vector, Type type, int first, int count) {
    if (vector instanceof BaseVariableWidthVector bytes && nullsAreEmpty(bytes, first, count)) {
      return inOneCopy(bytes, first, count);
    }
    BlockBuilder block = type.createBlockBuilder(null, count);
    Copier copier = nullable(vector, type);
    for (int row = first; row < first + count; row++) {
      copier.copy(row, block);
    }
    return block.build();
  }

  /** Arrow lets a null keep bytes. In a block they would corrupt the page when it is sent. */
  private static boolean nullsAreEmpty(BaseVariableWidthVector vector, int first, int count) {
    return IntStream.range(first, first + count)
        .noneMatch(
            row -> vector.isNull(row) && vector.getEndOffset(row) > vector.getStartOffset(row));
  }

  /** Blobs are most of what is read, and both sides lay them end to end. */
  private static Block inOneCopy(BaseVariableWidthVector vector, int first, int count) {
    int start = vector.getStartOffset(first);
    int[] offsets = new int[count + 1];
    long[] valid = new long[Math.ceilDiv(count, Long.SIZE)];
    for (int i = 0; i < count; i++) {
      offsets[i + 1] = vector.getEndOffset(first + i) - start;
      valid[i / Long.SIZE] |= (long) vector.isSet(first + i) << i;
    }
    byte[] bytes = new byte[offsets[count]];
    vector.getDataBuffer().getBytes(start, bytes);
    return new VariableWidthBlock(count, Slices.wrappedBuffer(bytes), offsets, Optional.of(valid));
  }

  private static Copier nullable(FieldVector vector, Type type) {
    Copier present = present(vector, type);
    return (row, to) -> {
      if (vector.isNull(row)) {
        to.appendNull();
      } else {
        present.copy(row, to);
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
      return (row, to) -> type.writeSlice(to, Slices.wrappedBuffer(bytes.get(row)));
    }
    if (vector instanceof BitVector bits) {
      return (row, to) -> type.writeBoolean(to, bits.get(row) == 1);
    }
    if (vector instanceof BaseIntVector integers) {
      return (row, to) -> type.writeLong(to, integers.getValueAsLong(row));
    }
    if (vector instanceof Float4Vector reals) {
      return (row, to) -> REAL.writeFloat(to, reals.get(row));
    }
    if (vector instanceof Float8Vector doubles) {
      return (row, to) -> type.writeDouble(to, doubles.get(row));
    }
    if (type instanceof DecimalType decimal) {
      return decimal(vector.getDataBuffer(), decimal);
    }
    if (vector instanceof TimeStampVector timestamps) {
      TimeUnit unit = ((ArrowType.Timestamp) vector.getField().getType()).getUnit();
      return (row, to) -> {
        try {
          Ticks.write(type, Ticks.toInstant(timestamps.get(row), unit), to);
        } catch (ArithmeticException | DateTimeException | IllegalArgumentException e) {
          throw new TrinoException(
              NUMERIC_VALUE_OUT_OF_RANGE,
              "Column " + vector.getName() + " holds a timestamp beyond Trino's range",
              e);
        }
      };
    }
    return counted((BaseFixedWidthVector) vector, type);
  }

  private static Copier decimal(ArrowBuf values, DecimalType type) {
    long width = DecimalVector.TYPE_WIDTH;
    return type.isShort()
        ? (row, to) -> type.writeLong(to, values.getLong(width * row))
        : (row, to) ->
            type.writeObject(
                to,
                Int128.valueOf(
                    values.getLong(width * row + Long.BYTES), values.getLong(width * row)));
  }

  /** Dates, times and durations, which are counts of 32 or 64 bits. */
  private static Copier counted(BaseFixedWidthVector vector, Type type) {
    long step =
        vector.getField().getType() instanceof ArrowType.Time time
            ? Ticks.picos(time.getUnit())
            : 1;
    ArrowBuf counts = vector.getDataBuffer();
    return vector.getTypeWidth() == Integer.BYTES
        ? (row, to) -> type.writeLong(to, step * counts.getInt((long) Integer.BYTES * row))
        : (row, to) -> type.writeLong(to, step * counts.getLong((long) Long.BYTES * row));
  }

  private static Copier array(ListVector list, ArrayType type) {
    Copier item = nullable(list.getDataVector(), type.getElementType());
    return (row, to) ->
        ((ArrayBlockBuilder) to)
            .buildEntry(
                items -> {
                  for (int i = list.getElementStartIndex(row);
                      i < list.getElementEndIndex(row);
                      i++) {
                    item.copy(i, items);
                  }
                });
  }

  private static Copier map(MapVector map, MapType type) {
    List<FieldVector> entries = map.getDataVector().getChildrenFromFields();
    Copier key = nullable(entries.get(0), type.getKeyType());
    Copier value = nullable(entries.get(1), type.getValueType());
    return (row, to) ->
        ((MapBlockBuilder) to)
            .buildEntry(
                (keys, values) -> {
                  for (int i = map.getElementStartIndex(row);
                      i < map.getElementEndIndex(row);
                      i++) {
                    key.copy(i, keys);
                    value.copy(i, values);
                  }
                });
  }

  private static Copier row(StructVector struct, RowType type) {
    List<FieldVector> children = struct.getChildrenFromFields();
    List<Copier> fields =
        IntStream.range(0, children.size())
            .mapToObj(i -> nullable(children.get(i), type.getFields().get(i).getType()))
            .toList();
    return (row, to) ->
        ((RowBlockBuilder) to)
            .buildEntry(
                builders -> {
                  for (int i = 0; i < fields.size(); i++) {
                    fields.get(i).copy(row, builders.get(i));
                  }
                });
  }
}
