# Each pod is queued by itself.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  replicas: 2
  strategy:
    # An old pod makes way first, so that an update also goes on when the quota is full.
    rollingUpdate: {maxUnavailable: 1}
  selector: {matchLabels: {app: serve}}
  template:
    metadata: {labels: {app: serve}}
    spec:
      containers:
        - name: server
          image: busybox
          resources: {limits: {nvidia.com/gpu: 8}}
