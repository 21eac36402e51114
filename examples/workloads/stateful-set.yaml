# Each pod is queued by itself.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shards
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  replicas: 2
  selector: {matchLabels: {app: shards}}
  template:
    metadata: {labels: {app: shards}}
    spec:
      containers:
        - name: server
          image: busybox
          resources: {limits: {nvidia.com/gpu: 8}}
