# Built from deploy/Dockerfile and pushed to your registry.
image: levelset:0.1.0
imagePullSecrets: []

# A command that runs on workers, such as fit, apply or audit.
command: fit
# The job's flags, as in a --config file: common keys, and a table per command.
config: {}
# More flags, which a shell expands at each run, such as: --where "day = '$(date -u -d yesterday +%F)'"
shellFlags: ""
# A shell script to run in place of `command` and `shellFlags`, such as the nightly cycle of docs/recipes.md. Each call of
# levelset in it gets the config and the workers.
script: ""
# A cron expression makes a CronJob. Without one, each install or upgrade runs a Job.
schedule: ""

# A Secret with `token`, `tls.crt`, `tls.key` and `ca.crt`.
accessSecret: levelset-access
# The name in the workers' certificate.
tlsName: levelset-workers
# Waives the token and TLS, and leaves only the NetworkPolicy.
insecure: false

# A Secret whose keys become variables in every pod, such as AWS_ACCESS_KEY_ID.
credentialsSecret: ""
# Other variables, such as AWS_REGION.
env: {}
# For workload identity. On AKS, pods also need the label azure.workload.identity/use: "true".
serviceAccountName: ""
podLabels: {}
podAnnotations: {}
# Set a key to null to leave it out, as fsGroup on OpenShift, which assigns its own.
podSecurityContext:
  runAsNonRoot: true
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
# For every pod, in Kubernetes' own form: a key file, say, or a shared folder of logs.
volumes: []
volumeMounts: []
# The address that pods listen on; "[::]" where they have IPv6 addresses.
listenHost: 0.0.0.0

coordinator:
  # Tries after exit 75 or a crash. With `state` in the config, each resumes the last.
  backoffLimit: 6
  activeDeadlineSeconds: 21600
  # Pods can take minutes to be scheduled.
  workerWaitSeconds: 600
  # The size of its scratch volume, and its --spill-limit. "" for none.
  spillSize: 10Gi
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

workers:
  replicas: 3
  threads: 2
  # Keep it under the container's limit.
  memoryLimit: 3G
  # The size of a scratch volume, and the --spill-limit, such as 50Gi. Rows that fit in neither memory nor it are read again.
  spillSize: ""
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

networkPolicy:
  enabled: true
  # The peers that may scrape port 9400, in a NetworkPolicy's own form.
  metricsFrom: []
