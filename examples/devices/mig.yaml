# Two pods, each with half of an A100 as a MIG partition.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: half-a100}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: mig.nvidia.com
            selectors:
              - cel: {expression: "device.attributes['gpu.nvidia.com'].profile == '3g.40gb'"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: notebooks
  annotations: {sim.tutti.dev/duration: 1h}
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: half-a100}
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources:
            claims: [{name: gpu}]
