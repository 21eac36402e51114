# Two pools of the same machine: nodes that are reserved by the year, and nodes that are rented by the hour.
apiVersion: v1
kind: Node
metadata:
  name: reserved
  labels: {pool: reserved}
  annotations: {sim.tutti.dev/replicas: "8", sim.tutti.dev/price: "20"}
status:
  allocatable: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata:
  name: rented
  labels: {pool: rented}
  annotations: {sim.tutti.dev/max-replicas: "32", sim.tutti.dev/start-up: 5m, sim.tutti.dev/price: "45"}
status:
  allocatable: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}
