# First come, first served. No later job passes a large one, not even to backfill, so GPUs stand idle while room
# gathers for it. A gang that can never fit holds up its queue until it is deleted.
apiVersion: scheduling.tutti.dev/v1alpha1
kind: SchedulerConfiguration
queueing:
  defaultOrder: StrictFIFO
