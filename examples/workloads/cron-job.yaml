# Each run is a Job in the queue.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  schedule: "0 2 * * *"
  jobTemplate:
    spec:
      parallelism: 2
      completions: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              resources: {limits: {nvidia.com/gpu: 8}}
