# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a busy, healthy server raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="sluice"}', values: 1+0x30}
      - {series: 'sluice_http_requests_total{status="201"}', values: 0+100x30}
      - {series: 'sluice_validations_total{state="errored"}', values: 4+0x30}
      - {series: sluice_queue_length, values: 20+0x30}
      - {series: sluice_audit_unsealed, values: 9 40 7 9 40 7 9 40 7 9 40 7 9 40 7 9 40 7 9 40 7 9 40 7 9 40 7 9 40 7 9}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}
  - name: a bad day raises each
    interval: 1m
    input_series:
      - {series: 'up{job="sluice"}', values: 0+0x30}
      - {series: 'sluice_http_requests_total{status="503"}', values: 0+100x30}
      - {series: 'sluice_validations_total{state="errored"}', values: _x25 1+0x5}
      - {series: sluice_queue_length, values: 900+0x30}
      - {series: sluice_audit_unsealed, values: 1+5x30}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: "{}", value: 5}]
