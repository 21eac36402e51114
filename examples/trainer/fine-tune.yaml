# Two downloads, and then four trainers. Trainer's PodGroup counts all six pods, of which at most four exist at once.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: fine-tune
spec:
  mlPolicy:
    numNodes: 1
    torch: {}
  podGroupPolicy:
    volcano: {}
  template:
    spec:
      replicatedJobs:
        - name: dataset-initializer
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer}
              annotations: {sim.tutti.dev/duration: 5m}
            spec:
              template:
                spec:
                  schedulerName: tutti
                  containers:
                    - {name: dataset-initializer, image: initializer}
        - name: model-initializer
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: model-initializer}
              annotations: {sim.tutti.dev/duration: 20m}
            spec:
              template:
                spec:
                  schedulerName: tutti
                  containers:
                    - {name: model-initializer, image: initializer}
        - name: node
          dependsOn:
            - {name: dataset-initializer, status: Complete}
            - {name: model-initializer, status: Complete}
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  schedulerName: tutti
                  containers:
                    - {name: node, image: trainer}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: fine-tune
  annotations: {sim.tutti.dev/duration: 2h}
spec:
  runtimeRef: {name: fine-tune}
  trainer:
    numNodes: 4
    resourcesPerNode:
      limits: {nvidia.com/gpu: 8}
---
# It has the GPUs while the model is being downloaded.
apiVersion: batch/v1
kind: Job
metadata:
  name: meanwhile
  annotations: {sim.tutti.dev/submit-at: 1m, sim.tutti.dev/duration: 15m}
spec:
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulerName: tutti
      restartPolicy: Never
      containers:
        - name: main
          image: trainer
          resources:
            limits: {nvidia.com/gpu: 8}
