groups:
  - name: lance-flight
    rules:
      - alert: CallsFail
        expr: sum by (reason) (rate(lance_flight_calls_total{reason=~"INTERNAL|CORRUPT|STORE_UNAVAILABLE|OUTCOME_UNKNOWN"}[5m])) > 0
        annotations:
          summary: Calls fail with {{ $labels.reason }}. The log has the cause.
      - alert: UpkeepFails
        expr: max(lance_flight_upkeep_failing_datasets) > 0
        for: 30m
        annotations:
          summary: Upkeep fails in some datasets. The log names them.
      - alert: UpkeepIsBehind
        expr: max(lance_flight_upkeep_due_seconds) > 6 * 3600
        annotations:
          summary: A dataset has needed upkeep for hours. Set or shorten --upkeep-every.
