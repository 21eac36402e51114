# Kubernetes' own PodGroup, as of 1.37, with a Job whose pods join it.
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata:
  name: ring
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  schedulingPolicy:
    gang: {minCount: 2}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: ring
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: tutti
      schedulingGroup: {podGroupName: ring}
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          resources: {limits: {nvidia.com/gpu: 8}}
