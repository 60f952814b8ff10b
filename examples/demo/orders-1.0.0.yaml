name: orders
version: 1.0.0
owner: web-shop
consumers: [finance, warehouse]
description: The orders placed on one day.
schema:
  order_id: String
  customer_email: String
  placed_at: Datetime
  amount: Decimal(12,2)
  currency: String
  quantity: Int64
columns:
  order_id: {description: The shop's own number}
  customer_email: {description: Where the receipt went, sensitive: true}
  amount: {description: With tax, unit: in the order's currency, concept: GrossAmount}
  currency: {description: ISO 4217 code}
steps:
  - col_vals_not_null: {columns: [order_id, amount]}
  - rows_distinct: {columns_subset: order_id}
  - col_vals_gt: {columns: amount, value: 0}
  - col_vals_in_set: {columns: currency, set: [EUR, USD, GBP]}
thresholds: {warning: 1, error: 0.05}
