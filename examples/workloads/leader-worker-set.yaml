# Each replica, a leader with its workers, is a gang.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: llm
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        containers:
          - name: server
            image: busybox
            resources: {limits: {nvidia.com/gpu: 8}}
