# kubectl create -f THIS-FILE
# kubectl wait --for=condition=complete --timeout=24h job/{name}
# kubectl logs -l job-name={name} --tail=-1 | tutti-sim sweep --merge -
# kubectl delete -f THIS-FILE
apiVersion: batch/v1
kind: Job
metadata:
  name: {name}
  labels: {{app.kubernetes.io/instance: {name}}}
spec:
  completionMode: Indexed
  completions: {shards}
  parallelism: {shards}
  backoffLimitPerIndex: 2
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {{type: RuntimeDefault}}
      containers:
        - name: sweep
          image: {image}
          workingDir: /input
          command: [/usr/bin/tutti-sim, sweep]
          args:
            - --shard=$(JOB_COMPLETION_INDEX)/{shards}
            - --threads=2{flags}
          resources:
            requests: {{cpu: "2", memory: 2Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {{drop: [ALL]}}
          volumeMounts:
            - {{name: input, mountPath: /input, readOnly: true}}
      volumes:
        - name: input
          {volume}
