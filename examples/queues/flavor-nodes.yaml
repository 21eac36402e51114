# Nodes for flavors.yaml in the simulator. On a cluster, label your own nodes instead.
apiVersion: v1
kind: Node
metadata:
  name: a100
  labels: {example.com/gpu: a100}
  annotations: {sim.tutti.dev/replicas: "2"}
status:
  allocatable: {cpu: 48, memory: 512Gi, nvidia.com/gpu: 4}
---
apiVersion: v1
kind: Node
metadata:
  name: h100
  labels: {example.com/gpu: h100}
  annotations: {sim.tutti.dev/replicas: "2"}
status:
  allocatable: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}
