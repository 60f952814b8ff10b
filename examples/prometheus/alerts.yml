# These watch Sluice itself, scraped as the job `sluice`. A feed's owner hears of its batches through webhooks.
groups:
  - name: sluice
    rules:
      - alert: SluiceDown
        expr: sum(up{job="sluice"}) == 0 or absent(up{job="sluice"})
        for: 2m
        annotations:
          summary: No replica answers.
      - alert: SluiceRefusesRequests
        expr: >
          sum(rate(sluice_http_requests_total{status=~"500|503"}[5m]))
          / sum(rate(sluice_http_requests_total[5m])) > 0.05
        for: 5m
        annotations:
          summary: Requests fail. Look at PostgreSQL, the batch store and the disk.
      - alert: SluiceGivesNoVerdicts
        # A series appears only with its first count, which `increase` cannot see.
        expr: >
          count(increase(sluice_validations_total{state="errored"}[15m]) > 0
          or sluice_validations_total{state="errored"} unless sluice_validations_total offset 15m) > 0
        annotations:
          summary: A batch got no verdict.
      - alert: SluiceQueueBacksUp
        expr: max(sluice_queue_length) > 500
        for: 10m
        annotations:
          summary: The queue is half full. Add workers.
      - alert: SluiceAuditLogStalls
        expr: max(sluice_audit_unsealed) > 0 and max(resets(sluice_audit_unsealed[10m])) == 0
        for: 10m
        annotations:
          summary: Events are not being signed. Run `sluice audit verify`.
