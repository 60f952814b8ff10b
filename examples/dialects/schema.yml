version: 2
models:
  - name: trades
    columns:
      - name: trade_id
        data_tests: [not_null, unique]
      - name: price
        data_tests:
          - dbt_utils.accepted_range:
              arguments: {min_value: 0, inclusive: false}
      - name: currency
        data_tests:
          - accepted_values:
              arguments: {values: [EUR, USD, GBP]}
  - name: currencies
    columns:
      - name: code
        data_tests: [not_null, unique]
