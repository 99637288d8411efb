# Built from deploy/Dockerfile and pushed to your registry.
image: levelset:0.1.0
imagePullSecrets: []

# A command that runs on workers, such as fit, apply or audit.
command: fit
# The job's flags, as in a --config file: common keys, and a table per command.
config: {}
# More flags, which a shell expands at each run, such as: --where "day = '$(date -u -d yesterday +%F)'"
shellFlags: ""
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
# For workload identity.
serviceAccountName: ""

coordinator:
  # Tries after exit 75 or a crash. With `state` in the config, each resumes the last.
  backoffLimit: 6
  activeDeadlineSeconds: 21600
  # Pods can take minutes to be scheduled.
  workerWaitSeconds: 600
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 2Gi}

workers:
  replicas: 3
  threads: 2
  # Keep it under the container's limit.
  memoryLimit: 3G
  # The size of a scratch volume for --spill-dir, such as 50Gi. Without it, rows that do not fit are read again.
  spillSize: ""
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []

networkPolicy:
  enabled: true
  # The peers that may scrape port 9400, in a NetworkPolicy's own form.
  metricsFrom: []
