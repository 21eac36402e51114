# A node is held for a large gang, and short work fills it meanwhile.
#   tutti-sim run examples/queues/backfill.yaml --nodes 2x8
apiVersion: batch/v1
kind: Job
metadata:
  name: first
  annotations: {scheduling.tutti.dev/max-runtime: 2h, sim.tutti.dev/duration: 2h}
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 8}}}
---
# From 20m on, the idle node is held for it.
apiVersion: batch/v1
kind: Job
metadata:
  name: large
  annotations: {sim.tutti.dev/submit-at: 5m, sim.tutti.dev/duration: 1h}
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 8}}}
---
# It declares no runtime, so it waits.
apiVersion: batch/v1
kind: Job
metadata:
  name: unknown
  annotations: {sim.tutti.dev/submit-at: 30m, sim.tutti.dev/duration: 4h}
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 8}}}
---
# It will have ended before first does, so it delays nobody.
apiVersion: batch/v1
kind: Job
metadata:
  name: short
  annotations: {scheduling.tutti.dev/max-runtime: 1h, sim.tutti.dev/submit-at: 40m, sim.tutti.dev/duration: 50m}
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, command: [sleep, "600"], resources: {limits: {nvidia.com/gpu: 8}}}
