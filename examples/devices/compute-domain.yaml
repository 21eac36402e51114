# Two pods whose GPUs talk over NVLink. NVIDIA's controller makes the template nvlink-channel from this ComputeDomain.
apiVersion: resource.nvidia.com/v1beta1
kind: ComputeDomain
metadata: {name: nvlink}
spec:
  numNodes: 0
  channel:
    resourceClaimTemplate: {name: nvlink-channel}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  annotations: {sim.tutti.dev/duration: 1h}
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      resourceClaims:
        - {name: channel, resourceClaimTemplateName: nvlink-channel}
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources:
            claims: [{name: channel}]
            limits: {nvidia.com/gpu: 4}
