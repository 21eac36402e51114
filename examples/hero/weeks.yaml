# A hero has 384 of 512 nodes for 42 days, and one of them fails every day. Two teams own all the quota, and always
# have work waiting.
#   tutti-sim run examples/hero/weeks.yaml
apiVersion: scheduling.tutti.dev/v1alpha1
kind: HeroPolicy
metadata: {name: frontier}
spec:
  queue: {kind: ClusterQueue, name: hero}
  ceiling: {nvidia.com/gpu: "75%"}
  floors:
    research: {nvidia.com/gpu: 256}
    product: {nvidia.com/gpu: 512}
  notice: 10m
  spares: 2
---
apiVersion: v1
kind: Node
metadata:
  name: old
  annotations: {sim.tutti.dev/replicas: "470"}
status:
  allocatable: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}
---
# new-0 fails on the first day, new-1 on the second, and so on. Each is back after 8 hours.
apiVersion: v1
kind: Node
metadata:
  name: new
  labels: {example.com/batch: new}
  annotations:
    sim.tutti.dev/replicas: "42"
    sim.tutti.dev/fail-at: 14h20m
    sim.tutti.dev/recover-at: 22h20m
    sim.tutti.dev/stagger: 1d
status:
  allocatable: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: any}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: research}
spec:
  cohortName: lab
  namespaceSelector: {}
  preemption: {reclaimWithinCohort: Any}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 2560}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: research}
spec: {clusterQueue: research}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: product}
spec:
  cohortName: lab
  namespaceSelector: {}
  preemption: {reclaimWithinCohort: Any}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 1536}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: product}
spec: {clusterQueue: product}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: hero}
spec:
  cohortName: lab
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 0}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: hero}
spec: {clusterQueue: hero}
---
# The new nodes are tested until the hero comes. It takes idle nodes first, so it gets all that will fail.
apiVersion: batch/v1
kind: Job
metadata:
  name: burn-in
  labels: {kueue.x-k8s.io/queue-name: research}
  annotations:
    sim.tutti.dev/duration: 6h
spec:
  suspend: true
  parallelism: 42
  completions: 42
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {example.com/batch: new}
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]
---
# The hero. After each failure it goes on from its last checkpoint.
apiVersion: batch/v1
kind: Job
metadata:
  name: frontier
  labels: {kueue.x-k8s.io/queue-name: hero}
  annotations:
    sim.tutti.dev/submit-at: 6h
    sim.tutti.dev/duration: 42d
    sim.tutti.dev/checkpoint-every: 30m
spec:
  suspend: true
  parallelism: 384
  completions: 384
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]
---
# The teams submit more than they can get through before the hero ends.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {kueue.x-k8s.io/queue-name: research}
  annotations:
    sim.tutti.dev/replicas: "300"
    sim.tutti.dev/duration: 77h
    sim.tutti.dev/checkpoint-every: 1h
spec:
  suspend: true
  parallelism: 4
  completions: 4
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tune
  labels: {kueue.x-k8s.io/queue-name: product}
  annotations:
    sim.tutti.dev/replicas: "900"
    sim.tutti.dev/duration: 59h
    sim.tutti.dev/checkpoint-every: 1h
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]
---
# Preemptible work may use the spares. It gets no notice there, only its 2 minutes to shut down.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  labels: {kueue.x-k8s.io/queue-name: research}
  annotations:
    scheduling.tutti.dev/preemptible: "true"
    sim.tutti.dev/replicas: "300"
    sim.tutti.dev/duration: 31h
    sim.tutti.dev/checkpoint-every: 1h
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]
