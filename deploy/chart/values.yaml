# Every value, at its default. An unknown one is an error. docs/install.md is the guide.

# false renders nothing, and creates no CRD.
enabled: true

# `reana` puts values-reana.yaml under the values that you give. It is for parent charts, which can't pass a file.
preset: ""

# `extender` leaves the pods to kube-scheduler, which must be configured to call Tutti. docs/extender.md is the guide.
# `none` installs no scheduler, webhook, CRD or queue, for a cluster that is only to be recorded.
mode: scheduler
extender:
  # The address of the Service NAME-extender. Default: the cluster chooses one.
  clusterIP: ""
  tls:
    # false lets every pod in the cluster call `bind`.
    enabled: true
    # Your own Secret, with tls.crt, tls.key, and the ca.crt that signed kube-scheduler's certificate. Default: the
    # chart makes an authority, and puts a certificate for kube-scheduler into the Secret NAME-extender-client.
    secretName: ""
    # The common names that may call.
    clientNames: ["system:kube-scheduler"]

# Names the Deployment, the Lease, the roles and the webhook.
name: tutti

# Where Tutti runs. The webhook leaves this namespace out, so no queued work can run there. The chart creates it if
# it is missing. Default: the release's namespace; but tutti-system in a subchart, or if that is `default`.
namespace: ""

# No image is published. Build one with deploy/Dockerfile.
image:
  repository: tutti
  # Default: the chart's appVersion.
  tag: ""
  # Such as sha256:0123…; it wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the others stand by. All serve the webhook.
replicas: 2

# The SchedulerConfiguration. scheduler-config/default.yaml explains every setting.
config: {}

webhook:
  # Gives queue-labelled workloads and PodGroup members to Tutti. Without it, they must set schedulerName.
  enabled: true
  # The Service's port.
  port: 10271
  # The pods' port, which the API server must reach. A private GKE cluster lets it reach only 443 and 10250. On EKS
  # Fargate the kubelet has 10250, so choose another there.
  targetPort: 10250
# For /healthz, /readyz and /metrics, and an extender's verbs.
healthPort: 10270
# RUST_LOG, such as debug.
logLevel: ""
# Or json.
logFormat: text

# docs/operations.md is the guide. The first two need the Prometheus Operator's CRDs. Give them the `labels` that your
# Prometheus selects, such as {release: kube-prometheus-stack}.
monitoring:
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
    # For an extender that serves HTTPS. Default: it trusts ca.crt in the extender's Secret, for the name NAME-extender.
    tlsConfig: {}
  # A PrometheusRule with monitoring/alerts.yaml.
  rules:
    enabled: false
    labels: {}
    # The names of alerts to leave out.
    disabled: []
    # Where your copy of docs/operations.md is, for the alerts' runbook_url.
    runbookUrl: docs/operations.md
  # A ConfigMap with monitoring/dashboard.json, labelled for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# Runs `tutti record` on a volume, with the right to read and no other. docs/record.md is the guide.
record:
  enabled: false
  # Default: the chart makes a claim, which an uninstall leaves in place.
  existingClaim: ""
  # Default: the cluster's.
  storageClassName: ""
  size: 10Gi

crds:
  # Creates those that the cluster lacks. None is ever changed or deleted.
  install: true
rbac:
  # Lets the built-in roles view, edit and admin use PodGroups, and read LocalQueues and workloads.
  aggregate: true
  # Kinds that Tutti doesn't know, such as workflows.argoproj.io. It may read their queue label, for their pods.
  otherOwners: []
flowSchemas:
  # Gives Tutti kube-scheduler's standing at the API server, and keeps its Lease from queueing behind its binds.
  enabled: true
# ValidatingAdmissionPolicies, for config.managedNamespaces. docs/operations.md#admission-policies is the guide.
admissionPolicies:
  # Refuses edits to what a pod is charged, and queued work that the webhook has missed.
  protectQuota:
    enabled: true
  # Refuses a pod that asks for a GPU or another device, unless Tutti is to place it.
  requireTutti:
    enabled: false
    # Besides kube-system and Tutti's own. NVIDIA's GPU Operator, for one, tests each node with a pod.
    exemptNamespaces: [gpu-operator]
    # Extended resources that any pod may ask for.
    exemptResourcePrefixes: [vpc.amazonaws.com/, networking.gke.io.networks/, devices.kubevirt.io/]

# Default: a PriorityClass of the chart's own, with the highest value that is not reserved for the system.
priorityClassName: ""
resources:
  requests: {cpu: 250m, memory: 256Mi}
nodeSelector: {}
tolerations: []
# Default: replicas prefer different nodes.
affinity: {}
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Each of the maps below goes from an object's name to its spec. values-example.yaml uses them all.
resourceFlavors: {}
topologies: {}
# In a cohort or a ClusterQueue, `flavor: NAME` with `quota: {cpu: 64}` is short for resourceGroups of one flavor.
# resourceGroups win over both.
cohorts: {}
# namespaceSelector is {} here unless you set it, which admits every namespace.
clusterQueues: {}
# Each is made in its own `namespaces`, or else in those of workNamespaces.
localQueues: {}
volcanoQueues: {}
heroPolicies: {}
# These two have no spec: give `value`, and the other fields beside it.
priorityClasses: {}
workloadPriorityClasses: {}

# Where LocalQueues are made. The namespaces must exist. Default: the release's namespace.
workNamespaces: []
