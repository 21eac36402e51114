# The launcher and the workers are one gang.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: solve
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  # Otherwise the workers run on after the launcher has ended.
  runPolicy: {cleanPodPolicy: Running}
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: busybox
              resources: {requests: {cpu: 1}}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: busybox
              resources: {limits: {nvidia.com/gpu: 8}}
