# One queue with quota for two kinds of GPU. A Job gets the first flavor that has both quota and a place for it.
#   tutti-sim run examples/queues/flavors.yaml examples/queues/flavor-nodes.yaml
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: a100}
spec:
  nodeLabels: {example.com/gpu: a100}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: h100}
spec:
  nodeLabels: {example.com/gpu: h100}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: team}
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: a100
          resources: [{name: nvidia.com/gpu, nominalQuota: 8}]
        - name: h100
          resources: [{name: nvidia.com/gpu, nominalQuota: 8}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: team}
spec: {clusterQueue: team}
---
# There is a100 quota for it, but no a100 node has 8 GPUs, so it takes h100.
apiVersion: batch/v1
kind: Job
metadata:
  name: wide
  labels: {kueue.x-k8s.io/queue-name: team}
  annotations: {sim.tutti.dev/duration: 2h}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 8}}}
---
# Its pods fit the a100 nodes.
apiVersion: batch/v1
kind: Job
metadata:
  name: narrow
  labels: {kueue.x-k8s.io/queue-name: team}
  annotations: {sim.tutti.dev/duration: 1h}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 4}}}
---
# It insists on h100, and waits for that quota although an h100 node is free.
apiVersion: batch/v1
kind: Job
metadata:
  name: picky
  labels: {kueue.x-k8s.io/queue-name: team}
  annotations: {sim.tutti.dev/duration: 1h}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      nodeSelector: {example.com/gpu: h100}
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 4}}}
