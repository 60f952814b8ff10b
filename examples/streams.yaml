kind: StreamingWorker
spec:
  streams:
    - name: trades
      source:
        bootstrap_servers: ${KAFKA_SERVERS:-localhost:9092}
        topics: [trades.raw]
        batch_timeout: 1
      contract:
        ref: {name: trades, version: "1"}
      mode: enforce
      load:
        target: {topic: trades.validated}
      dlq:
        target: {topic: trades.dead}
