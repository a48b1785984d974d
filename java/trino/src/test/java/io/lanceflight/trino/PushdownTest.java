package io.lanceflight.trino;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

@ExtendWith(Cluster.Shared.class)
class PushdownTest {
  private static final Map<String, List<String>> SAMPLES = new LinkedHashMap<>();

  static {
    sample("boolean", "false", "true");
    sample("tinyint", "-128", "0", "127");
    sample("bigint", "-9223372036854775808", "9007199254740993", "9007199254740992");
    sample("real", "0.1", "-1e30", "1e-40", "0.0", "-0.0", "NaN", "Infinity");
    sample("double", "0.1", "5e-324", "-1e300", "0.0", "-0.0", "NaN", "-Infinity");
    sample("decimal(5,2)", "-0.01", "1.10", "999.99");
    sample("decimal(38,10)", "-9999999999999999999999999999.9999999999", "0.0000000001", "0");
    sample("varchar", "it''s", "x'' OR ''1''=''1", "a\\%_`\"--", "", "\uFFFD", "\uD83D\uDE00");
    sample("date", "0001-01-01", "1969-12-31", "2024-02-29", "-0044-03-15");
    sample("time(0)", "00:00:00", "12:00:00", "23:59:59");
    sample("time(9)", "00:00:00.000000001", "12:00:00", "23:59:59.999999999");
    sample("timestamp(0)", "1969-12-31 23:59:59", "9999-12-31 23:59:59", "1500-01-01 00:00:00");
    sample(
        "timestamp(9)",
        "1969-12-31 23:59:59.999999999",
        "2024-01-01 00:00:00.000000001",
        "2024-01-01 00:00:00");
    sample(
        "timestamp(6) with time zone",
        "2024-01-01 00:00:00.000001 +05:30",
        "1969-12-31 23:59:59.5 UTC",
        "2024-01-01 00:00:00 UTC");
  }

  private final Cluster trino;

  PushdownTest(Cluster trino) {
    this.trino = trino;
  }

  private static void sample(String type, String... values) {
    SAMPLES.put(type, Stream.of(values).map(v -> "CAST('" + v + "' AS " + type + ")").toList());
  }

  /**
   * Each predicate is pushed in one branch of a union, and judged by Trino alone in a select list.
   */
  @Test
  void aPushedPredicateSelectsWhatTrinoWould() {
    List<List<String>> samples = List.copyOf(SAMPLES.values());
    StringJoiner rows = new StringJoiner(" UNION ALL ");
    for (int row = 0; row < 8; row++) {
      StringJoiner values = new StringJoiner(", ", "SELECT " + row + " id, ", "");
      for (int c = 0; c < samples.size(); c++) {
        values.add((row < samples.get(c).size() ? samples.get(c).get(row) : "NULL") + " c" + c);
      }
      rows.add(values.toString());
    }
    trino.rows("CREATE TABLE samples AS " + rows);

    for (int c = 0; c < samples.size(); c++) {
      List<String> values = samples.get(c);
      List<String> predicates =
          Stream.of(
                  "%1$s = %2$s",
                  "%1$s > %3$s",
                  "%1$s <= %4$s OR %1$s IS NULL",
                  "%1$s IN (%3$s, %4$s)",
                  "%1$s NOT IN (%2$s, %4$s)",
                  "NOT (%1$s < %2$s)")
              .map(
                  form ->
                      form.formatted(
                          "%s",
                          values.get(0), values.get(1), values.get(Math.min(2, values.size() - 1))))
              .toList();
      assertSameRows("samples", "c" + c, predicates);
      assertThat(trino.plan("SELECT id FROM samples WHERE c" + c + " = " + values.get(1)))
          .contains("filter=(`c" + c + "`")
          .doesNotContain("filterPredicate");
    }
    assertSameRows(
        "samples",
        "c4",
        List.of(
            "%s > -infinity()",
            "%s IS NOT NULL",
            "%s <> 0.1",
            "%s IS DISTINCT FROM 0.1",
            "%s = 0",
            "%s >= 0",
            "%s > -0e0"));
    assertSameRows(
        "samples",
        "c7",
        List.of("%s LIKE 'it''%'", "%s LIKE 'a\\%'", "%s > U&'\\FFFD'", "%s = ''"));
    assertSameRows("samples", "c8", List.of("%s < DATE '-0001-01-01'", "%s IS NULL"));
  }

  private void assertSameRows(String table, String column, List<String> forms) {
    StringJoiner pushed = new StringJoiner(" UNION ALL ");
    StringJoiner verdicts = new StringJoiner(", ");
    for (int i = 0; i < forms.size(); i++) {
      String predicate = forms.get(i).replace("%s", column);
      pushed.add("SELECT " + i + ", id FROM " + table + " WHERE " + predicate);
      verdicts.add("coalesce(" + predicate + ", false)");
    }
    List<List<Object>> expected = new ArrayList<>();
    for (List<Object> row : trino.rows("SELECT " + verdicts + ", id FROM " + table)) {
      IntStream.range(0, forms.size())
          .filter(i -> (Boolean) row.get(i))
          .forEach(i -> expected.add(List.of(i, row.getLast())));
    }
    assertThat(trino.rows(pushed.toString()))
        .as("%s", pushed)
        .containsExactlyInAnyOrderElementsOf(expected);
  }

  @Test
  void columnsFieldsAndLimitsReachTheServer() {
    trino.rows(
        """
        CREATE TABLE shots AS
        SELECT n id, 'n' || CAST(n AS varchar) "it's a name",
          IF(n > 1, CAST(ROW(n % 3, ROW(-n)) AS ROW(make bigint, lens ROW(mm bigint)))) camera
        FROM UNNEST(sequence(1, 9000)) t(n)\
        """);

    String nested = "SELECT abs(camera.lens.mm) FROM shots WHERE camera.make = 1 LIMIT 2";
    assertThat(trino.plan(nested))
        .contains("columns=[camera.lens.mm] filter=(`camera`.`make` IN (1)) limit=2");
    assertThat(trino.column(nested)).hasSize(2).allMatch(id -> (Long) id % 3 == 1);
    assertThat(trino.column("SELECT id FROM shots WHERE camera.make IS NULL")).containsExactly(1L);
    assertThat(trino.value("SELECT id FROM shots WHERE \"it's a name\" = 'n8999'"))
        .isEqualTo(8999L);
    assertThat(trino.value("SELECT count(*) FROM shots")).isEqualTo(9000L);
    assertThat(trino.value("SELECT count(*) FROM (SELECT id FROM shots LIMIT 10) WHERE id > 0"))
        .isEqualTo(10L);
    assertThat(trino.column("SELECT id FROM shots WHERE id % 4000 = 0 LIMIT 2"))
        .containsExactlyInAnyOrder(4000L, 8000L);
    assertThat(trino.plan("SELECT * FROM (SELECT id FROM shots LIMIT 10) WHERE id > 7"))
        .contains("columns=[id] limit=10");
  }
}
