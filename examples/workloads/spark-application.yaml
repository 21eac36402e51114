# The driver starts only when its executors have room too.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: etl
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  type: Python
  mode: cluster
  sparkVersion: 4.0.0
  image: spark:4.0.0
  mainApplicationFile: local:///opt/etl.py
  driver: {cores: 1, memory: 2g}
  executor:
    instances: 2
    cores: 8
    memory: 16g
    gpu: {name: nvidia.com/gpu, quantity: 8}
