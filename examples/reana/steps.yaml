# Two steps as REANA writes them, for the queues of deploy/chart/values-reana.yaml. No node has room for the second.
apiVersion: batch/v1
kind: Job
metadata:
  name: small
  labels: {kueue.x-k8s.io/queue-name: local-queue-job}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {reana-run-job-workflow-uuid: example}
    spec:
      restartPolicy: Never
      containers:
        - name: job
          image: busybox
          command: [sleep, "60"]
          resources: {limits: {memory: 4Gi}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: huge
  labels: {kueue.x-k8s.io/queue-name: local-queue-job}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {reana-run-job-workflow-uuid: example}
    spec:
      restartPolicy: Never
      containers:
        - name: job
          image: busybox
          command: [sleep, "60"]
          resources: {limits: {memory: 64Ti}}
