# For the simulator: a short form of what NVIDIA's drivers would publish. The racks' GPUs come from a device plugin.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  extendedResourceName: nvidia.com/gpu
  selectors:
    - cel: {expression: "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'"}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: mig.nvidia.com}
spec:
  selectors:
    - cel: {expression: "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'mig'"}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: compute-domain-default-channel.nvidia.com}
spec:
  selectors:
    - cel: {expression: "device.driver == 'compute-domain.nvidia.com'"}
---
apiVersion: v1
kind: Node
metadata:
  name: h100
  annotations: {sim.tutti.dev/replicas: "2"}
status:
  allocatable: {cpu: 96, memory: 1Ti}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: h100}
spec:
  driver: gpu.nvidia.com
  nodeName: h100
  pool: {name: h100, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      attributes: {type: {string: gpu}, productName: {string: NVIDIA H100}, resource.kubernetes.io/pcieRoot: {string: pci0}}
    - name: gpu-1
      attributes: {type: {string: gpu}, productName: {string: NVIDIA H100}, resource.kubernetes.io/pcieRoot: {string: pci0}}
    - name: gpu-2
      attributes: {type: {string: gpu}, productName: {string: NVIDIA H100}, resource.kubernetes.io/pcieRoot: {string: pci1}}
    - name: gpu-3
      attributes: {type: {string: gpu}, productName: {string: NVIDIA H100}, resource.kubernetes.io/pcieRoot: {string: pci1}}
---
apiVersion: v1
kind: Node
metadata:
  name: a100
status:
  allocatable: {cpu: 96, memory: 1Ti}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: a100-counters}
spec:
  driver: gpu.nvidia.com
  nodeName: a100
  pool: {name: a100, resourceSliceCount: 2}
  sharedCounters:
    - {name: gpu-0, counters: {memory: {value: 80Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: a100}
spec:
  driver: gpu.nvidia.com
  nodeName: a100
  pool: {name: a100, resourceSliceCount: 2}
  devices:
    - name: gpu-0
      attributes: {type: {string: gpu}, productName: {string: NVIDIA A100}}
      consumesCounters: [{counterSet: gpu-0, counters: {memory: {value: 80Gi}}}]
    - name: gpu-0-mig-0
      attributes: {type: {string: mig}, profile: {string: 3g.40gb}}
      consumesCounters: [{counterSet: gpu-0, counters: {memory: {value: 40Gi}}}]
    - name: gpu-0-mig-1
      attributes: {type: {string: mig}, profile: {string: 3g.40gb}}
      consumesCounters: [{counterSet: gpu-0, counters: {memory: {value: 40Gi}}}]
---
apiVersion: v1
kind: Node
metadata:
  name: l4
status:
  allocatable: {cpu: 96, memory: 1Ti}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: l4}
spec:
  driver: gpu.nvidia.com
  nodeName: l4
  pool: {name: l4, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      attributes: {type: {string: gpu}, productName: {string: NVIDIA L4}}
      allowMultipleAllocations: true
      capacity: {memory: {value: 24Gi}}
    - name: gpu-1
      attributes: {type: {string: gpu}, productName: {string: NVIDIA L4}}
      allowMultipleAllocations: true
      capacity: {memory: {value: 24Gi}}
---
apiVersion: v1
kind: Node
metadata:
  name: rack-a
  annotations: {sim.tutti.dev/replicas: "1"}
  labels: {nvidia.com/gpu.clique: a.1}
status:
  allocatable: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 4}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: rack-a}
spec:
  driver: compute-domain.nvidia.com
  nodeName: rack-a
  pool: {name: rack-a, resourceSliceCount: 1}
  devices: [{name: channel-0}]
---
apiVersion: v1
kind: Node
metadata:
  name: rack-b
  annotations: {sim.tutti.dev/replicas: "2"}
  labels: {nvidia.com/gpu.clique: b.1}
status:
  allocatable: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 4}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: rack-b}
spec:
  driver: compute-domain.nvidia.com
  nodeName: rack-b
  pool: {name: rack-b, resourceSliceCount: 1}
  devices: [{name: channel-0}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: nvlink-channel}
spec:
  spec:
    devices:
      requests: [{name: channel, exactly: {deviceClassName: compute-domain-default-channel.nvidia.com}}]
