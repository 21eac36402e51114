# In the second week, a hero takes half of the cluster for three days. It is submitted ahead, so that nodes can drain.
#   tutti-sim run examples/capacity --nodes 24x8
apiVersion: scheduling.tutti.dev/v1alpha1
kind: HeroPolicy
metadata: {name: frontier}
spec:
  queue: {kind: ClusterQueue, name: frontier}
  window: {start: "2027-03-08T12:00:00Z", end: "2027-03-12T00:00:00Z"}
  drainAhead: 12h
  floors:
    product: {nvidia.com/gpu: 32}
  notice: 10m
  spares: 1
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: frontier}
spec:
  cohortName: lab
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 0, borrowingLimit: 0}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: frontier}
spec: {clusterQueue: frontier}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: frontier
  labels: {kueue.x-k8s.io/queue-name: frontier}
  annotations: {sim.tutti.dev/submit-at: 7d, sim.tutti.dev/duration: 3d}
spec:
  suspend: true
  parallelism: 12
  completions: 12
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]
