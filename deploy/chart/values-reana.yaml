# For a REANA with `kueue.enabled: true`. Install it in REANA's namespace. If REANA has a `namespace_runtime`, list
# that in workNamespaces.

# Not REANA's namespace, since the webhook leaves out Tutti's own.
namespace: tutti-system

config:
  # REANA shows a step that waits as running. A step that is failed has the reason in its log.
  feedback:
    failNeverFits: true
    failAfter: 12h
  # REANA never retries a pod, so each of Tutti's ways to evict one is off.
  preemption:
    enable: false
  gangs:
    # A slow image pull would end a run.
    readyWithin: never
  queueing:
    # Steps declare a runtime, so they would backfill held room, and be evicted at its end. Without holds, small
    # steps can keep a large one waiting until failAfter.
    holdAfter: never

resourceFlavors:
  reana: {}

# The queues are in no cohort, so neither borrows from the other. A queue refuses a pod that asks for a resource which
# it doesn't list, and a LimitRange may add requests to any pod.
clusterQueues:
  # More than any cluster has, so the nodes are the limit. Lower it to share the cluster with other work.
  reana-steps:
    flavor: reana
    quota: {cpu: 1M, memory: 1Ei, ephemeral-storage: 1Ei}
  # A workflow pod requests nothing, and stays until its steps end. If such pods took all of the nodes' pod slots, no
  # step would ever start. Keep `pods` well below the number of slots. 30 is REANA's own default limit on workflows.
  # If a LimitRange gives these pods requests, also lower `cpu` and `memory` to what the steps can spare.
  reana-workflows:
    flavor: reana
    quota: {pods: 30, cpu: 1M, memory: 1Ei, ephemeral-storage: 1Ei}

# REANA has these two names built in.
localQueues:
  local-queue-job: {clusterQueue: reana-steps}
  local-queue-batch: {clusterQueue: reana-workflows}
