apiVersion: v3.1.0
kind: DataContract
id: executed-trades
version: 1.0.0
status: active
schema:
  - name: trades
    properties:
      - {name: trade_id, logicalType: string, required: true, unique: true}
      - name: price
        logicalType: number
        logicalTypeOptions: {exclusiveMinimum: 0}
      - name: currency
        logicalType: string
        logicalTypeOptions: {pattern: "^(EUR|USD|GBP)$"}
