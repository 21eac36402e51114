# Two pods, each with two whole H100s that hang on the same PCIe root.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: two-h100}
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 2
            selectors:
              - cel: {expression: "device.attributes['gpu.nvidia.com'].productName.contains('H100')"}
      constraints:
        - matchAttribute: resource.kubernetes.io/pcieRoot
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  annotations: {sim.tutti.dev/duration: 1h}
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      resourceClaims:
        - {name: gpus, resourceClaimTemplateName: two-h100}
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources:
            claims: [{name: gpus}]
