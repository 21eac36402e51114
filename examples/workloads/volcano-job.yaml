# Volcano's controller makes the PodGroup and the pods. In place of the label, spec.queue can name a Volcano Queue.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: pretrain
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  schedulerName: tutti
  minAvailable: 2
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              resources: {limits: {nvidia.com/gpu: 8}}
