contract:
  name: trades
  version: 1.0.0
  owner: market-data
  consumers: [risk, finance]
  description: The day's executed trades.
  schema:
    trade_id: String
    price: Decimal(18,6)
    quantity: Int64
    currency: String
    traded_at: Datetime
    settles_on: Date
  columns:
    price: {description: Clean price, unit: per 100 nominal}
  steps:
    - col_vals_not_null: {columns: [trade_id, price]}
    - rows_distinct: {columns_subset: trade_id}
    - col_vals_gt: {columns: price, value: 0}
    - col_vals_in_set: {columns: currency, set: [EUR, USD, GBP], severity: error}
    - col_vals_ge: {columns: settles_on, value: {column: traded_at}}
    - col_vals_expr: {expr: price * quantity < 10000000, severity: warning}
  thresholds: {warning: 1, error: 0.1}
