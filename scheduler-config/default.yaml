# Every setting, at its default. All are optional, and an unknown one is an error.
# Use a file with `tutti run --config FILE` or `tutti-sim run --config FILE`.
# Durations are written like 90s, 15m, 2h30m or 3d.
apiVersion: scheduling.tutti.dev/v1alpha1
kind: SchedulerConfiguration

# Tutti schedules the pods that have one of these as their schedulerName.
schedulerNames: [tutti]

# A label selector. In other namespaces Tutti only counts pods against their nodes, and writes nothing.
managedNamespaces: {}

# Extended resources to pack and count as GPUs, such as [example.com/widget], beside those whose names show that they
# are accelerators. See docs/accelerators.md.
accelerators: []

resources:
  # The names under which ClusterQueues have quota for DRA devices, as in Kueue's configuration. An entry is like
  # {name: nvidia.com/gpu, deviceClassNames: [gpu.nvidia.com]}. See docs/devices.md.
  deviceClassMappings: []

integrations:
  # The kinds of workload that are switched on, by Kueue's names. Pods and Jobs always are. See docs/workloads.md.
  frameworks:
    - batch/job
    - jobset.x-k8s.io/jobset
    - trainer.kubeflow.org/trainjob
    - batch/cronjob
    - deployment
    - statefulset
    - leaderworkerset.x-k8s.io/leaderworkerset
    - ray.io/raycluster
    - ray.io/rayjob
    - kubeflow.org/pytorchjob
    - kubeflow.org/tfjob
    - kubeflow.org/xgboostjob
    - kubeflow.org/paddlejob
    - kubeflow.org/jaxjob
    - kubeflow.org/mpijob
    - sparkoperator.k8s.io/sparkapplication
    - batch.volcano.sh/job
    - workload.codeflare.dev/appwrapper
    - scheduling.k8s.io/workload

placement:
  # Pack fills the tightest node that fits, which keeps whole nodes free. Spread takes the emptiest.
  strategy: Pack

queueing:
  # For queues that state no order. Gangs go by priority, then by age. BestEffortFIFO lets later gangs pass one
  # that doesn't fit; StrictFIFO makes them wait for it.
  defaultOrder: BestEffortFIFO
  # Who takes turns inside a queue: None, LocalQueue, Namespace or User. At equal priority, whoever has used least of
  # the queue lately goes first. User needs the webhook.
  shareAmong: None
  # Where a gang that names no queue has no default queue either: Allow lets it run without limits, and Reject
  # makes it wait with QueueNotFound.
  unqueued: Allow
  # Resources whose names begin so need no quota in a ClusterQueue, such as [ephemeral-storage, rdma/].
  excludeResourcePrefixes: []
  # How long a gang waits before the nodes and quota that come free are held for it, or never. Work that can't delay
  # it, can be evicted or is likely to end first may fill them meanwhile.
  holdAfter: 15m

gangs:
  # How long a gang may stay partly bound without progress before it is rolled back, and how long room is kept for
  # a resumed Job's pods or a lost member's replacement. At least 1s. A hero has its policy's holdOnFailure instead.
  completeWithin: 60s
  # How long a gang may keep its room while it does no work, or never. In a queue, that is while its minimum is not Ready.
  readyWithin: 30m

preemption:
  # false stops every preemption, whatever the queues say. A hero then waits for its nodes, which are held after holdAfter.
  enable: true
  # The longest that a gang waits instead of preempting, where recent finishes say that its room will soon come free.
  patience: 5m
  # Work that has run for less is no victim, except of a hero.
  minRuntime: 0s
  # How long victims run on after their warning, to write a checkpoint. A hero gives its policy's notice instead.
  notice: 0s

fairSharing:
  # Orders and preempts the ClusterQueues of a cohort by what they borrow, relative to their weights.
  enable: false
  # When a gang may take from a queue with a higher share. One of these, or both in this order.
  preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]
  # For queueing.shareAmong and Kueue's admissionScope: past usage counts half as much after this time.
  halfLife: 7d

# false leaves the queues' status to another controller.
writeQueueStatus: true

# See docs/autoscaling.md.
autoscaling:
  # Where a queue's quota exceeds the present nodes, the gangs that are next within it ask an autoscaler for more.
  enable: true
  # A gang stops asking, or tries its next flavor, when no node has come for it for this long.
  maxNodeProvisionTime: 15m

# For clients that notice only failed pods, such as REANA. See docs/reana.md.
feedback:
  # Fails a gang's waiting pods once it has said NeverFits for 10 s. It spares what new nodes could run.
  failNeverFits: false
  # Fails them when they have waited this long, for any reason. A duration, or never.
  failAfter: never
