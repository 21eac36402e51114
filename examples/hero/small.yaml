# Two teams own and use all 80 GPUs. A hero takes 48 of them for a day.
#   tutti hero plan examples/hero/small.yaml --nodes 10x8
#   tutti-sim run examples/hero/small.yaml --nodes 10x8
apiVersion: scheduling.tutti.dev/v1alpha1
kind: HeroPolicy
metadata: {name: frontier}
spec:
  queue: {kind: ClusterQueue, name: hero}
  ceiling: {nvidia.com/gpu: "75%"}
  floors:
    product: {nvidia.com/gpu: 8}
  notice: 10m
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
      flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 48}]}]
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
      flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 32}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: product}
spec: {clusterQueue: product}
---
# The hero's queue has no quota of its own. On a shared cluster, narrow its namespaceSelector.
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
# It has no checkpoints, so it would lose most, and is spared.
apiVersion: batch/v1
kind: Job
metadata:
  name: ablate
  labels: {kueue.x-k8s.io/queue-name: research}
  annotations: {sim.tutti.dev/duration: 8h}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 8}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  labels: {kueue.x-k8s.io/queue-name: research}
  annotations: {sim.tutti.dev/duration: 6h, sim.tutti.dev/checkpoint-every: 1h}
spec:
  suspend: true
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 8}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: ranker
  labels: {kueue.x-k8s.io/queue-name: product}
  annotations: {sim.tutti.dev/duration: 8h}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 8}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: eval
  labels: {kueue.x-k8s.io/queue-name: product}
  annotations: {sim.tutti.dev/submit-at: 1h, sim.tutti.dev/duration: 3h}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 8}}}
---
# It needs more than the hero leaves.
apiVersion: batch/v1
kind: Job
metadata:
  name: scale-up
  labels: {kueue.x-k8s.io/queue-name: research}
  annotations: {sim.tutti.dev/submit-at: 2h, sim.tutti.dev/duration: 2h}
spec:
  suspend: true
  parallelism: 5
  completions: 5
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 8}}}
---
# The hero.
apiVersion: batch/v1
kind: Job
metadata:
  name: frontier
  labels: {kueue.x-k8s.io/queue-name: hero}
  annotations: {sim.tutti.dev/submit-at: 2h20m, sim.tutti.dev/duration: 1d}
spec:
  suspend: true
  parallelism: 6
  completions: 6
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 8}}}
