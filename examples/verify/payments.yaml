id: payments_daily
version: "1.0.0"
inputs:
  - name: payments
    location: raw.payments
    schema:
      fields:
        - {name: account, type: long, required: true}
        - {name: ccy, type: string}
        - {name: amount, type: "decimal(18,2)", required: true}
        - {name: status, type: string, required: true}
        - {name: card, type: string, sensitivityTags: [pci]}
  - name: accounts
    location: raw.accounts
    schema:
      fields:
        - {name: account, type: long, required: true}
        - {name: region, type: string, required: true}
outputs:
  - name: totals
    location: gold.totals
    saveMode: overwrite
    schema:
      fields:
        - {name: region, type: string, required: true}
        - {name: ccy, type: string, required: true}
        - {name: total, type: "decimal(18,2)", required: true}
        - {name: payments, type: long}
rules:
  - {type: required_group_by, columns: [ccy]}
  - {type: required_filter_columns, columns: [status]}
  - {type: forbid_cross_join}
