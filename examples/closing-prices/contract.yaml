contract:
  name: closing-prices
  version: 1.0.0
  owner: market-data
  description: Made-up closing prices, one file for each business day.
  schema: {instrument: String, price_date: Date, price: Float64}
  steps:
    - col_vals_gt: {columns: price, value: 0}
    - col_vals_expr: {expr: price_date = partition_date()}
    - like_history: {}
