pipeline:
  name: daily-orders
  label: Orders for finance

sources:
  orders:
    name: raw-orders
    version: 1.0.0
    gate: {on_error: quarantine, dead_letters: sluice}
    schema: {order_id: String, customer: Int64, amount: "Decimal(12,2)", currency: String}
    steps:
      - col_vals_not_null: {columns: [order_id, customer]}
      - col_vals_gt: {columns: amount, value: 0}
    thresholds: {error: 0.5}
  customers:
    name: customers
    version: 1.0.0
    schema: {customer: Int64, country: String}
    steps:
      - rows_distinct: {columns_subset: customer}

transform: |
  SELECT o.order_id, c.country, o.amount, o.currency
  FROM orders o
  JOIN customers c ON c.customer = o.customer
  ORDER BY o.order_id

target:
  name: clean-orders
  version: 1.0.0
  schema: {order_id: String, country: String, amount: "Decimal(12,2)", currency: String}
  columns:
    currency: {coerce: coerce_to_uppercase}
  steps:
    - col_vals_in_set: {columns: currency, set: [EUR, USD]}

quality_checks:
  - {type: row_count, expected: orders, tolerance_percent: 1}
  - {type: null_rate, fields: [country], max_null_percent: 0}
  - {type: uniqueness, fields: [order_id]}
