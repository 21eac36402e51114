# Three pods, each with 6 GiB of a GPU that allows several allocations.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: share}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors:
              - cel: {expression: device.allowMultipleAllocations}
            capacity:
              requests: {memory: 6Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: inference
  annotations: {sim.tutti.dev/duration: 1h}
spec:
  parallelism: 3
  completions: 3
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: share}
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources:
            claims: [{name: gpu}]
