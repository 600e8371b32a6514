image:
  # Where you pushed the image fdotap-fleet, which scripts/package builds. Required.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

store:
  # BUCKET or BUCKET/PREFIX. The bucket must exist. Required.
  path: ""
  # Options of rclone's S3 backend, such as provider, endpoint and region. With env_auth: true,
  # rclone takes the credentials of the service account or the node.
  options:
    provider: AWS
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. The recorder never sees it.
  secret: ""

serviceAccount:
  # For a cloud's workload identity.
  annotations: {}

recorder:
  # What to record, such as namespace=shop or workload=web-*. The default is everything.
  select: []
  # Labels for every recording, such as cluster: east.
  labels: {}
  rotateSeconds: 600
  overheadPercent: 1
  # Further options of `fdotap record`.
  extraArgs: []
  # The node's folder for waiting recordings, cached binaries and metrics/fdotap.prom.
  hostPath: /var/lib/fdotap-chart
  maxDisk: 1G
  maxCache: 4G
  # Where kernel.perf_event_paranoid is above 2, add SYS_ADMIN.
  capabilities: [PERFMON, SYS_PTRACE, DAC_READ_SEARCH]
  # The runtime's AppArmor profile would hide the processes that run under another one.
  appArmorProfile:
    type: Unconfined
  seLinuxOptions: {}
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {cpu: "1", memory: 512Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  priorityClassName: ""

uploader:
  intervalSeconds: 300
  # Whether to upload the binaries that ran in containers. Turn it off if CI uploads them all.
  binaries: true
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {cpu: 500m, memory: 256Mi}

reducer:
  # In UTC.
  schedule: "30 */6 * * *"
  # How many days of recordings make a profile, today included.
  days: 7
  # From 1 to 256. docs/fleet.md says how many a fleet needs.
  shards: 1
  # How many shards run at once.
  parallelism: 16
  formats: [llvm, bolt]
  # The least verdict that is published: fair or good.
  require: fair
  debuginfodUrls: []
  # Further options of `fdotap reduce`.
  extraArgs: []
  deadlineSeconds: 18000
  # Room for a batch of recordings, the sums, and the binaries of all services.
  scratchSize: 20Gi
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {cpu: "2", memory: 1Gi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
