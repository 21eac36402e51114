# Fair sharing is a setting of the scheduler: give this file to `tutti run` or `tutti-sim run` with --config.
apiVersion: scheduling.tutti.dev/v1alpha1
kind: SchedulerConfiguration
fairSharing:
  enable: true
