# Every run gets an hour, and ten minutes to write a checkpoint.
apiVersion: scheduling.tutti.dev/v1alpha1
kind: SchedulerConfiguration
preemption:
  minRuntime: 1h
  notice: 10m
