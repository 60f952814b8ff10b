name: sensor-readings
version: 1.0.0
owner: cold-chain
description: Hourly temperatures of the cold stores.
schema: {sensor: String, hour: Int64, celsius: Float64}
steps:
  - col_vals_not_null: {columns: celsius, thresholds: {warning: 0.01, error: 0.1}}
  - col_vals_between: {columns: celsius, left: 0, right: 8, na_pass: true}
