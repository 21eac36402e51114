# All replicas are one gang. TFJob, XGBoostJob, PaddleJob and JAXJob work the same way.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: ddp
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          containers:
            - name: pytorch
              image: busybox
              resources: {limits: {nvidia.com/gpu: 8}}
    Worker:
      replicas: 1
      template:
        spec:
          containers:
            - name: pytorch
              image: busybox
              resources: {limits: {nvidia.com/gpu: 8}}
