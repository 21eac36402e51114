# A cohort owns all 32 GPUs, and its two queues share them 1 to 3 when both have work.
#   tutti-sim run examples/queues/fair-sharing.yaml --nodes 4x8 --config examples/queues/fair-sharing-config.yaml
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: any}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata: {name: lab}
spec:
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: any
          resources: [{name: nvidia.com/gpu, nominalQuota: 32}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: students}
spec:
  cohortName: lab
  namespaceSelector: {}
  preemption: {reclaimWithinCohort: Any}
  fairSharing: {weight: 1}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: any
          resources: [{name: nvidia.com/gpu, nominalQuota: 0}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: students}
spec: {clusterQueue: students}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: staff}
spec:
  cohortName: lab
  namespaceSelector: {}
  preemption: {reclaimWithinCohort: Any}
  fairSharing: {weight: 3}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: any
          resources: [{name: nvidia.com/gpu, nominalQuota: 0}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: staff}
spec: {clusterQueue: staff}
---
# Alone, the students get everything. The simulator makes four copies of this Job; a cluster makes one.
apiVersion: batch/v1
kind: Job
metadata:
  name: thesis
  labels: {kueue.x-k8s.io/queue-name: students}
  annotations: {sim.tutti.dev/replicas: "4", sim.tutti.dev/duration: 3h}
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
# Three of these start at once, each in place of a thesis. The fourth would pass the staff's share, and waits.
apiVersion: batch/v1
kind: Job
metadata:
  name: paper
  labels: {kueue.x-k8s.io/queue-name: staff}
  annotations: {sim.tutti.dev/replicas: "4", sim.tutti.dev/submit-at: 1h, sim.tutti.dev/duration: 1h}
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
