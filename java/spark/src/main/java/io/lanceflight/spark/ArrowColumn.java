package io.lanceflight.spark;

import java.math.BigDecimal;
import java.util.List;
import org.apache.arrow.vector.BaseFixedWidthVector;
import org.apache.arrow.vector.BitVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VarBinaryVector;
import org.apache.arrow.vector.VarCharVector;
import org.apache.arrow.vector.complex.ListVector;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarArray;
import org.apache.spark.sql.vectorized.ColumnarMap;
import org.apache.spark.unsafe.types.UTF8String;

/** Spark's view of a vector. Its own ArrowColumnVector takes only the Arrow that it ships with. */
final class ArrowColumn extends ColumnVector {
  private final FieldVector vector;
  private final ArrowColumn[] children;

  /** Null unless the values are times. */
  private final TimeUnit unit;

  ArrowColumn(DataType type, FieldVector vector) {
    super(type);
    this.vector = vector;
    children = childrenOf(type, vector.getChildrenFromFields());
    unit = unitOf(vector.getField().getType());
  }

  private static ArrowColumn[] childrenOf(DataType type, List<FieldVector> vectors) {
    if (type instanceof ArrayType array) {
      return new ArrowColumn[] {new ArrowColumn(array.elementType(), vectors.get(0))};
    }
    if (type instanceof MapType map) {
      List<FieldVector> entry = vectors.get(0).getChildrenFromFields();
      return new ArrowColumn[] {
        new ArrowColumn(map.keyType(), entry.get(0)), new ArrowColumn(map.valueType(), entry.get(1))
      };
    }
    ArrowColumn[] children = new ArrowColumn[vectors.size()];
    for (int i = 0; i < children.length; i++) {
      children[i] = new ArrowColumn(((StructType) type).fields()[i].dataType(), vectors.get(i));
    }
    return children;
  }

  private static TimeUnit unitOf(ArrowType type) {
    return switch (type.getTypeID()) {
      case Timestamp -> ((ArrowType.Timestamp) type).getUnit();
      case Duration -> ((ArrowType.Duration) type).getUnit();
      case Time -> ((ArrowType.Time) type).getUnit();
      default -> null;
    };
  }

  /** The reader owns the vector, and loads the next batch into it. */
  @Override
  public void close() {}

  @Override
  public boolean hasNull() {
    return numNulls() > 0;
  }

  @Override
  public int numNulls() {
    return vector.getNullCount();
  }

  @Override
  public boolean isNullAt(int row) {
    return vector.isNull(row);
  }

  @Override
  public boolean getBoolean(int row) {
    return !vector.isNull(row) && ((BitVector) vector).get(row) != 0;
  }

  @Override
  public byte getByte(int row) {
    return vector.getDataBuffer().getByte(row);
  }

  @Override
  public short getShort(int row) {
    return vector.getDataBuffer().getShort((long) row * Short.BYTES);
  }

  @Override
  public int getInt(int row) {
    return vector.getDataBuffer().getInt((long) row * Integer.BYTES);
  }

  @Override
  public long getLong(int row) {
    return unit == null ? vector.getDataBuffer().getLong((long) row * Long.BYTES) : micros(row);
  }

  private long micros(int row) {
    if (vector.isNull(row)) {
      return 0;
    }
    long value =
        ((BaseFixedWidthVector) vector).getTypeWidth() == Integer.BYTES
            ? getInt(row)
            : vector.getDataBuffer().getLong((long) row * Long.BYTES);
    try {
      return switch (unit) {
        case SECOND -> Math.multiplyExact(value, 1_000_000);
        case MILLISECOND -> Math.multiplyExact(value, 1000);
        case MICROSECOND -> value;
        case NANOSECOND -> Math.floorDiv(value, 1000);
      };
    } catch (ArithmeticException e) {
      throw new ArithmeticException(
          "column \"" + vector.getName() + "\" holds a time beyond Spark's range: " + value);
    }
  }

  @Override
  public float getFloat(int row) {
    return vector.getDataBuffer().getFloat((long) row * Float.BYTES);
  }

  @Override
  public double getDouble(int row) {
    return vector.getDataBuffer().getDouble((long) row * Double.BYTES);
  }

  @Override
  public Decimal getDecimal(int row, int precision, int scale) {
    return isNullAt(row)
        ? null
        : Decimal.apply((BigDecimal) vector.getObject(row), precision, scale);
  }

  @Override
  public UTF8String getUTF8String(int row) {
    if (isNullAt(row)) {
      return null;
    }
    return vector instanceof VarCharVector text
        ? UTF8String.fromBytes(text.get(row))
        : UTF8String.fromString(((BigDecimal) vector.getObject(row)).toPlainString());
  }

  @Override
  public byte[] getBinary(int row) {
    return isNullAt(row) ? null : ((VarBinaryVector) vector).get(row);
  }

  @Override
  public ColumnarArray getArray(int row) {
    return isNullAt(row) ? null : new ColumnarArray(children[0], start(row), length(row));
  }

  @Override
  public ColumnarMap getMap(int row) {
    return isNullAt(row)
        ? null
        : new ColumnarMap(children[0], children[1], start(row), length(row));
  }

  private int start(int row) {
    return ((ListVector) vector).getElementStartIndex(row);
  }

  private int length(int row) {
    return ((ListVector) vector).getElementEndIndex(row) - start(row);
  }

  @Override
  public ColumnVector getChild(int ordinal) {
    return children[ordinal];
  }
}
