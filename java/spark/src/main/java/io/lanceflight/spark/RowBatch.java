package io.lanceflight.spark;

import java.util.List;
import java.util.function.Consumer;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.vector.BaseVariableWidthVector;
import org.apache.arrow.vector.BigIntVector;
import org.apache.arrow.vector.BitVector;
import org.apache.arrow.vector.DateDayVector;
import org.apache.arrow.vector.DecimalVector;
import org.apache.arrow.vector.DurationVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.Float4Vector;
import org.apache.arrow.vector.Float8Vector;
import org.apache.arrow.vector.IntVector;
import org.apache.arrow.vector.SmallIntVector;
import org.apache.arrow.vector.TimeStampVector;
import org.apache.arrow.vector.TinyIntVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.complex.ListVector;
import org.apache.arrow.vector.complex.MapVector;
import org.apache.arrow.vector.complex.StructVector;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.SpecializedGetters;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.catalyst.util.MapData;

/** Gathers Spark's rows into an Arrow batch, which is full by its bytes. */
final class RowBatch implements AutoCloseable {
  private static final long FULL_BYTES = 4 << 20;

  /** Copies one value of a row or an array to a place in a vector. */
  private interface Copier {
    void copy(SpecializedGetters from, int ordinal, int to);
  }

  private final VectorSchemaRoot root;
  private final Copier[] columns;
  private int rows;
  private long bytes;

  RowBatch(Schema schema, BufferAllocator allocator) {
    root = VectorSchemaRoot.create(schema, allocator);
    root.allocateNew();
    columns = copiers(root.getFieldVectors());
  }

  void add(InternalRow row) {
    copyFields(columns, row, rows++);
  }

  boolean isFull() {
    return bytes >= FULL_BYTES;
  }

  /** Passes the rows on, if there are any, and starts again. */
  void drain(Consumer<VectorSchemaRoot> sink) {
    if (rows > 0) {
      root.setRowCount(rows);
      sink.accept(root);
      root.getFieldVectors().forEach(FieldVector::reset);
      rows = 0;
      bytes = 0;
    }
  }

  private static void copyFields(Copier[] fields, InternalRow from, int to) {
    for (int i = 0; i < fields.length; i++) {
      fields[i].copy(from, i, to);
    }
  }

  private Copier[] copiers(List<FieldVector> vectors) {
    return vectors.stream().map(this::copier).toArray(Copier[]::new);
  }

  /** A place that is not set is null. */
  private Copier copier(FieldVector vector) {
    Copier values = valueCopier(vector);
    return (from, i, to) -> {
      bytes += Long.BYTES;
      if (!from.isNullAt(i)) {
        values.copy(from, i, to);
      }
    };
  }

  private Copier valueCopier(FieldVector v) {
    return switch (v.getMinorType()) {
      case NULL -> (from, i, to) -> {};
      case BIT -> (from, i, to) -> ((BitVector) v).setSafe(to, from.getBoolean(i) ? 1 : 0);
      case TINYINT -> (from, i, to) -> ((TinyIntVector) v).setSafe(to, from.getByte(i));
      case SMALLINT -> (from, i, to) -> ((SmallIntVector) v).setSafe(to, from.getShort(i));
      case INT -> (from, i, to) -> ((IntVector) v).setSafe(to, from.getInt(i));
      case BIGINT -> (from, i, to) -> ((BigIntVector) v).setSafe(to, from.getLong(i));
      case FLOAT4 -> (from, i, to) -> ((Float4Vector) v).setSafe(to, from.getFloat(i));
      case FLOAT8 -> (from, i, to) -> ((Float8Vector) v).setSafe(to, from.getDouble(i));
      case DATEDAY -> (from, i, to) -> ((DateDayVector) v).setSafe(to, from.getInt(i));
      case DURATION -> (from, i, to) -> ((DurationVector) v).setSafe(to, from.getLong(i));
      case TIMESTAMPMICRO, TIMESTAMPMICROTZ ->
          (from, i, to) -> ((TimeStampVector) v).setSafe(to, from.getLong(i));
      case VARCHAR -> (from, i, to) -> setBytes(v, to, from.getUTF8String(i).getBytes());
      case VARBINARY -> (from, i, to) -> setBytes(v, to, from.getBinary(i));
      case DECIMAL -> decimals((DecimalVector) v);
      case STRUCT -> structs((StructVector) v);
      case LIST -> lists((ListVector) v);
      case MAP -> maps((MapVector) v);
      default -> throw new IllegalStateException("no Spark type is sent as " + v.getField());
    };
  }

  private void setBytes(FieldVector vector, int to, byte[] value) {
    bytes += value.length;
    ((BaseVariableWidthVector) vector).setSafe(to, value);
  }

  private static Copier decimals(DecimalVector vector) {
    int precision = vector.getPrecision();
    int scale = vector.getScale();
    return (from, i, to) ->
        vector.setSafe(to, from.getDecimal(i, precision, scale).toJavaBigDecimal().setScale(scale));
  }

  private Copier structs(StructVector vector) {
    Copier[] fields = copiers(vector.getChildrenFromFields());
    return (from, i, to) -> {
      vector.setIndexDefined(to);
      copyFields(fields, from.getStruct(i, fields.length), to);
    };
  }

  private Copier lists(ListVector vector) {
    Copier items = copier(vector.getDataVector());
    return (from, i, to) -> {
      ArrayData array = from.getArray(i);
      int start = vector.startNewValue(to);
      for (int item = 0; item < array.numElements(); item++) {
        items.copy(array, item, start + item);
      }
      vector.endValue(to, array.numElements());
    };
  }

  private Copier maps(MapVector vector) {
    StructVector entries = (StructVector) vector.getDataVector();
    Copier[] entry = copiers(entries.getChildrenFromFields());
    return (from, i, to) -> {
      MapData map = from.getMap(i);
      ArrayData keys = map.keyArray();
      ArrayData values = map.valueArray();
      int start = vector.startNewValue(to);
      for (int item = 0; item < map.numElements(); item++) {
        entries.setIndexDefined(start + item);
        entry[0].copy(keys, item, start + item);
        entry[1].copy(values, item, start + item);
      }
      vector.endValue(to, map.numElements());
    };
  }

  @Override
  public void close() {
    root.close();
  }
}
