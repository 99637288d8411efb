config:
  input: examples/flights.parquet
  threads: 2
  fit:
    label: late
    prediction: p_late
    by: [carrier, month]
    depth: 1
    seed: 20240101
    holdout: 0.3
    group: {"it's JFK": "origin = 'JFK'"}
credentialsSecret: s3-credentials
env: {AWS_REGION: eu-west-1}
workers: {spillSize: 10Gi}
networkPolicy:
  metricsFrom: [{namespaceSelector: {matchLabels: {name: monitoring}}}]
