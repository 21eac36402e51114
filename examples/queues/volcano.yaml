# Two Volcano queues share the cluster 1 to 3. What one doesn't use is lent to the other.
#   tutti-sim run examples/queues/volcano.yaml --nodes 4x8
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: batch}
spec: {weight: 1, reclaimable: true}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: training}
spec: {weight: 3, reclaimable: true}
---
# It needs one pod, and runs four while the cluster is idle.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: render
  annotations: {sim.tutti.dev/duration: 4h}
spec: {queue: batch, minMember: 1}
---
apiVersion: batch/v1
kind: Job
metadata: {name: render}
spec:
  parallelism: 4
  completions: 4
  # With this, its pods above the minimum can be evicted one by one. Without it, the Job would go whole.
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]
  template:
    metadata:
      annotations: {scheduling.k8s.io/group-name: render}
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 8}}}
---
# It takes back training's share, so render runs on with one pod until this ends.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: train
  annotations: {sim.tutti.dev/submit-at: 1h, sim.tutti.dev/duration: 2h}
spec: {queue: training, minMember: 3}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 3
  completions: 3
  template:
    metadata:
      annotations: {scheduling.k8s.io/group-name: train}
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 8}}}
