# One of everything: two teams that lend each other GPUs, a hero queue, and a Volcano Queue.
config:
  schedulerNames: [tutti, volcano]

topologies:
  racks:
    levels: [{nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]
resourceFlavors:
  any: {}
  cpu: {}
  h100:
    nodeLabels: {example.com/gpu: h100}
    topologyName: racks

cohorts:
  lab: {}
clusterQueues:
  research:
    cohortName: lab
    flavor: any
    quota: {nvidia.com/gpu: 16, cpu: 200, memory: 2Ti}
    preemption: {reclaimWithinCohort: Any}
  product:
    cohortName: lab
    # The long form, for several flavors or for limits.
    resourceGroups:
      - coveredResources: [nvidia.com/gpu]
        flavors:
          - {name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 8, lendingLimit: 0}]}
          - {name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}
      - coveredResources: [cpu, memory]
        flavors:
          - {name: cpu, resources: [{name: cpu, nominalQuota: 200}, {name: memory, nominalQuota: 2Ti}]}
  hero:
    cohortName: lab
    flavor: any
    quota: {nvidia.com/gpu: 0, cpu: 0, memory: 0}

workNamespaces: [default]
localQueues:
  research: {clusterQueue: research}
  product: {clusterQueue: product}
  hero: {clusterQueue: hero}

volcanoQueues:
  batch: {weight: 1, capability: {nvidia.com/gpu: 8}}

priorityClasses:
  urgent: {value: 1000}
workloadPriorityClasses:
  deadline: {value: 500, description: For the week before a submission}

heroPolicies:
  frontier:
    queue: {kind: ClusterQueue, name: hero}
    ceiling: {nvidia.com/gpu: 75%}
