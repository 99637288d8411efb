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
env: {AWS_REGION: eu-west-1, ACCOUNT: 123456789012}
podLabels: {azure.workload.identity/use: true}
podAnnotations: {prometheus.io/port: 9400}
podSecurityContext: {fsGroup: null}
volumes: [{name: key, secret: {secretName: gcs-key}}]
volumeMounts: [{name: key, mountPath: /key}]
listenHost: "[::]"
coordinator: {nodeSelector: {pool: small}}
workers: {spillSize: 1.5G, memoryLimit: 3000000000}
networkPolicy:
  metricsFrom: [{namespaceSelector: {matchLabels: {name: monitoring}}}]
