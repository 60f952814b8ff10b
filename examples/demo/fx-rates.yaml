name: fx-rates
version: 2.0.0
owner: treasury
consumers: [finance]
description: Closing rates against the euro.
schema: {pair: String, rate_date: Date, rate: "Decimal(12,4)"}
steps:
  - col_vals_regex: {columns: pair, pattern: "^EUR[A-Z]{3}$"}
  - col_vals_gt: {columns: rate, value: 0}
  - no_silent_restatement: {key: [pair, rate_date], columns: rate}
