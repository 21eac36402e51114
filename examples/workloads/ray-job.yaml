# The head, the workers and the submitter are one gang.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tune
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  entrypoint: python tune.py
  # KubeRay can't suspend a RayJob without this.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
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
        minReplicas: 2
        maxReplicas: 2
        template:
          spec:
            containers:
              - name: worker
                image: busybox
                resources: {limits: {nvidia.com/gpu: 8}}
