# The head and minReplicas start together. The workers beyond those are elastic.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: lab
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  enableInTreeAutoscaling: true
  headGroupSpec:
    template:
      spec:
        containers:
          - name: head
            image: busybox
            resources: {requests: {cpu: 1}}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      minReplicas: 1
      maxReplicas: 4
      template:
        spec:
          containers:
            - name: worker
              image: busybox
              resources: {limits: {nvidia.com/gpu: 8}}
