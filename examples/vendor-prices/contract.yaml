contract:
  name: vendor-prices
  version: 1.0.0
  owner: market-data
  consumers: [valuation]
  description: A vendor's closing prices. The liquid bonds come daily, and all of them at a quarter's end.
  schema:
    instrument: String
    price_date: Date
    price: Decimal(18,4)
    status: String
    restated: Boolean
  sla:
    timezone: Europe/Dublin
    due: "18:00"
    grace: 30 minutes
    holidays: [2026-03-17, 2026-04-03, 2026-04-06]
    partition: "%Y-%m-%d"
    min_rows: 8
  gate:
    false_alarm_budget: {max: 2, days: 90}
  steps:
    - rows_complete: {}
    - rows_distinct: {columns_subset: [instrument, price_date]}
    - col_vals_in_set: {columns: status, set: [provisional, final]}
    - data_freshness: {column: price_date, max_age: 1 day, id: fresh}
    - col_vals_expr: {expr: price_date = partition_date() OR restated, id: own-date}
    - not_resent: {id: not-resent}
    - like_history: {columns: price, id: like-history}
    - col_vals_change: {key: instrument, columns: price, max_change: 0.1, max_unchanged: 3, id: price-moves}
    - row_count_vs_history: {ratio: [0.8, 1.25], quarter_end: [2, 4], id: volume}
    - col_vals_in_reference: {columns: instrument, reference: instruments, column: code, id: known-instrument}
    - no_silent_restatement:
        key: [instrument, price_date]
        columns: price
        final_when: status = 'final'
        restated_when: restated
        id: no-silent-restatement
