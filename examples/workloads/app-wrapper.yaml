# The pods of all components are one gang.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: bundle
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  components:
    - template:
        apiVersion: batch/v1
        kind: Job
        metadata: {name: bundle}
        spec:
          parallelism: 2
          completions: 2
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: main
                  image: busybox
                  resources: {limits: {nvidia.com/gpu: 8}}
