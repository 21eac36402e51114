# The custom resources that Tutti reads, for clusters that don't have them yet.
# Install with `kubectl create`, which leaves an existing definition alone.
# Queue objects keep fields that are unknown here, so that Tutti can name them in the queue's status.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names: {kind: PodGroup, listKind: PodGroupList, plural: podgroups, singular: podgroup, shortNames: [pg]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      # Volcano's clients write status on the object itself, so there is no status subresource.
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Queue, type: string, jsonPath: .spec.queue, priority: 1}
        - name: Waiting
          type: string
          jsonPath: .status.conditions[?(@.type=="Unschedulable")].message
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          description: Pods that start together. A pod joins with the annotation scheduling.k8s.io/group-name.
          properties:
            spec:
              type: object
              properties:
                minMember:
                  description: No member is bound until this many have a place. Further members are placed as room allows.
                  type: integer
                  format: int32
                  minimum: 0
                minTaskMember:
                  description: The least number of members of each role. A pod's role is its volcano.sh/task-spec.
                  type: object
                  additionalProperties: {type: integer, format: int32}
                minResources:
                  description: What its queue must have left for it to become Inqueue. Placement goes by the pods' requests.
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                queue:
                  description: The queue in which the gang waits.
                  type: string
                  default: default
                priorityClassName:
                  description: The PriorityClass that orders the gang among others.
                  type: string
                networkTopology:
                  description: How close together in the network the members must, or should, be.
                  type: object
                  properties:
                    mode: {type: string, enum: [hard, soft], default: hard}
                    highestTierAllowed: {type: integer, minimum: 0}
                    highestTierName: {type: string}
                subGroupPolicy:
                  description: Divides the members into subgroups, each with its own size and topology.
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      labelSelector: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      matchLabelKeys: {type: array, items: {type: string}}
                      subGroupSize: {type: integer, format: int32, minimum: 1, default: 1}
                      minSubGroups: {type: integer, format: int32, minimum: 0, default: 0}
                      networkTopology:
                        type: object
                        properties:
                          mode: {type: string, enum: [hard, soft], default: hard}
                          highestTierAllowed: {type: integer, minimum: 0}
                          highestTierName: {type: string}
            status:
              type: object
              properties:
                phase: {type: string, enum: [Pending, Inqueue, Running, Unknown, Completed]}
                running: {type: integer, format: int32, minimum: 0}
                succeeded: {type: integer, format: int32, minimum: 0}
                failed: {type: integer, format: int32, minimum: 0}
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      transitionID: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, listKind: PodGroupList, plural: podgroups, singular: podgroup, shortNames: [pgs]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Pods that start together. A pod joins with the label scheduling.x-k8s.io/pod-group.
          properties:
            spec:
              type: object
              properties:
                minMember:
                  description: No member is bound until this many have a place. Further members are placed as room allows.
                  type: integer
                  format: int32
                  minimum: 1
                minResources:
                  description: Accepted for compatibility. The pods' own requests are what counts.
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                scheduleTimeoutSeconds:
                  description: Accepted for compatibility. A waiting gang holds no room, so nothing has to time out.
                  type: integer
                  format: int32
            status:
              type: object
              properties:
                phase: {type: string}
                running: {type: integer, format: int32}
                succeeded: {type: integer, format: int32}
                failed: {type: integer, format: int32}
                occupiedBy: {type: string}
                scheduleStartTime: {type: string, format: date-time}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hypernodes.topology.volcano.sh
spec:
  group: topology.volcano.sh
  scope: Cluster
  names: {kind: HyperNode, listKind: HyperNodeList, plural: hypernodes, singular: hypernode, shortNames: [hn]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Tier, type: integer, jsonPath: .spec.tier}
        - {name: TierName, type: string, jsonPath: .spec.tierName}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Nodes that are close together in the network, such as those of one rack.
          properties:
            spec:
              type: object
              required: [tier]
              properties:
                tier: {description: A lower tier means that its nodes are closer together., type: integer, minimum: 0}
                tierName: {description: A name by which PodGroups can refer to the tier., type: string}
                members:
                  type: array
                  items:
                    type: object
                    required: [type]
                    properties:
                      type: {type: string, enum: [Node, HyperNode]}
                      selector:
                        description: Exactly one of its fields. A HyperNode can be selected only by exactMatch.
                        type: object
                        properties:
                          exactMatch: {type: object, properties: {name: {type: string}}}
                          regexMatch: {type: object, properties: {pattern: {type: string}}}
                          labelMatch: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topologies.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names: {kind: Topology, listKind: TopologyList, plural: topologies, singular: topology}
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: The node labels that say where a node is in the network.
          required: [spec]
          properties:
            spec:
              type: object
              required: [levels]
              properties:
                levels:
                  description: From the widest to the narrowest.
                  type: array
                  minItems: 1
                  maxItems: 16
                  items:
                    type: object
                    required: [nodeLabel]
                    properties:
                      nodeLabel: {type: string, minLength: 1}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterqueues.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ClusterQueue
    listKind: ClusterQueueList
    plural: clusterqueues
    singular: clusterqueue
    shortNames: [cq]
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Cohort, type: string, jsonPath: .spec.cohortName}
        - {name: Strategy, type: string, jsonPath: .spec.queueingStrategy, priority: 1}
        - {name: Pending Workloads, type: integer, jsonPath: .status.pendingWorkloads}
        - {name: Admitted Workloads, type: integer, jsonPath: .status.admittedWorkloads, priority: 1}
        - {name: Active, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].status', priority: 1}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].reason', priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: Quota, and the rules by which gangs get it. Namespaces reach it through LocalQueues.
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                cohortName: {description: The cohort in which it lends and borrows., type: string}
                resourceGroups:
                  description: The quota. A pod gets all resources of a group from one flavor, and the flavors are tried in order.
                  type: array
                  items:
                    type: object
                    required: [coveredResources, flavors]
                    properties:
                      coveredResources: {type: array, items: {type: string}}
                      flavors:
                        type: array
                        items:
                          type: object
                          required: [name, resources]
                          properties:
                            name: {description: A ResourceFlavor., type: string}
                            resources:
                              description: In the order of coveredResources.
                              type: array
                              items:
                                type: object
                                required: [name, nominalQuota]
                                properties:
                                  name: {type: string}
                                  nominalQuota: {x-kubernetes-int-or-string: true}
                                  borrowingLimit: {x-kubernetes-int-or-string: true}
                                  lendingLimit: {x-kubernetes-int-or-string: true}
                namespaceSelector:
                  description: The namespaces that may use it. If it is absent none may, and if it is empty all may.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                queueingStrategy:
                  description: Under StrictFIFO, no gang passes the first one.
                  type: string
                  enum: [BestEffortFIFO, StrictFIFO]
                  default: BestEffortFIFO
                preemption:
                  description: Whom its gangs may evict.
                  type: object
                  default: {}
                  properties:
                    withinClusterQueue:
                      type: string
                      enum: [Never, LowerPriority, LowerOrNewerEqualPriority]
                      default: Never
                    reclaimWithinCohort: {type: string, enum: [Never, LowerPriority, Any], default: Never}
                    borrowWithinCohort:
                      type: object
                      default: {}
                      properties:
                        policy: {type: string, enum: [Never, LowerPriority], default: Never}
                        maxPriorityThreshold: {type: integer, format: int32}
                flavorFungibility:
                  description: Whether a later flavor is tried before borrowing or preempting in an earlier one.
                  type: object
                  default: {}
                  properties:
                    whenCanBorrow: {type: string, enum: [MayStopSearch, TryNextFlavor], default: MayStopSearch}
                    whenCanPreempt: {type: string, enum: [MayStopSearch, TryNextFlavor], default: TryNextFlavor}
                    preference: {type: string, enum: [BorrowingOverPreemption, PreemptionOverBorrowing]}
                fairSharing:
                  description: How much it may borrow compared with its siblings, if fair sharing is on.
                  type: object
                  properties:
                    weight: {x-kubernetes-int-or-string: true, default: 1}
                stopPolicy:
                  description: Hold starts nothing new. HoldAndDrain also evicts what runs.
                  type: string
                  enum: [None, Hold, HoldAndDrain]
                  default: None
                admissionChecksStrategy:
                  description: With a check for provisioning, gangs ask for new nodes by ProvisioningRequest.
                  type: object
                  properties:
                    admissionChecks:
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {description: An AdmissionCheck., type: string}
                          onFlavors: {description: All if it is empty., type: array, items: {type: string}}
                admissionScope:
                  type: object
                  properties:
                    admissionMode:
                      description: Whether its LocalQueues take turns by past usage. Without it, queueing.shareAmong decides.
                      type: string
                      enum: [UsageBasedAdmissionFairSharing, NoAdmissionFairSharing]
                concurrentAdmissionPolicy:
                  description: Tutti doesn't support it. A queue that uses it is inactive, and its status says so.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                pendingWorkloads: {type: integer, format: int32}
                reservingWorkloads: {type: integer, format: int32}
                admittedWorkloads: {type: integer, format: int32}
                flavorsReservation: &usage
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      resources:
                        type: array
                        items:
                          type: object
                          properties:
                            name: {type: string}
                            total: {x-kubernetes-int-or-string: true}
                            borrowed: {x-kubernetes-int-or-string: true}
                flavorsUsage: *usage
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
                fairSharing: {type: object, properties: {weightedShare: {type: integer, format: int64}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cohorts.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names: {kind: Cohort, listKind: CohortList, plural: cohorts, singular: cohort, shortNames: [co]}
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          description: Queues that lend to each other. The object is needed only to give them a parent, quota or a weight.
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                parentName: {description: The cohort in which this one lends and borrows., type: string}
                resourceGroups:
                  description: The quota. A pod gets all resources of a group from one flavor, and the flavors are tried in order.
                  type: array
                  items:
                    type: object
                    required: [coveredResources, flavors]
                    properties:
                      coveredResources: {type: array, items: {type: string}}
                      flavors:
                        type: array
                        items:
                          type: object
                          required: [name, resources]
                          properties:
                            name: {description: A ResourceFlavor., type: string}
                            resources:
                              description: In the order of coveredResources.
                              type: array
                              items:
                                type: object
                                required: [name, nominalQuota]
                                properties:
                                  name: {type: string}
                                  nominalQuota: {x-kubernetes-int-or-string: true}
                                  borrowingLimit: {x-kubernetes-int-or-string: true}
                                  lendingLimit: {x-kubernetes-int-or-string: true}
                fairSharing:
                  description: How much it may borrow compared with its siblings, if fair sharing is on.
                  type: object
                  properties:
                    weight: {x-kubernetes-int-or-string: true, default: 1}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                fairSharing: {type: object, properties: {weightedShare: {type: integer, format: int64}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localqueues.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names:
    kind: LocalQueue
    listKind: LocalQueueList
    plural: localqueues
    singular: localqueue
    shortNames: [lq, queue, queues]
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: ClusterQueue, type: string, jsonPath: .spec.clusterQueue}
        - {name: Pending Workloads, type: integer, jsonPath: .status.pendingWorkloads}
        - {name: Admitted Workloads, type: integer, jsonPath: .status.admittedWorkloads}
        - {name: Active, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].status', priority: 1}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].reason', priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: A namespace's way into a ClusterQueue. Workloads name it in the label kueue.x-k8s.io/queue-name.
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                clusterQueue:
                  type: string
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: "can't be changed; make a new LocalQueue"}
                stopPolicy:
                  description: Hold starts nothing new. HoldAndDrain also evicts what runs.
                  type: string
                  enum: [None, Hold, HoldAndDrain]
                  default: None
                fairSharing:
                  description: Where LocalQueues take turns by past usage, that is divided by the weight.
                  type: object
                  properties:
                    weight: {x-kubernetes-int-or-string: true}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                pendingWorkloads: {type: integer, format: int32}
                reservingWorkloads: {type: integer, format: int32}
                admittedWorkloads: {type: integer, format: int32}
                flavorsReservation: &usage
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      resources:
                        type: array
                        items:
                          type: object
                          properties:
                            name: {type: string}
                            total: {x-kubernetes-int-or-string: true}
                flavorsUsage: *usage
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceflavors.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ResourceFlavor
    listKind: ResourceFlavorList
    plural: resourceflavors
    singular: resourceflavor
    shortNames: [rf, flavor, flavors]
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: A kind of node, for which queues have separate quota.
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                nodeLabels:
                  description: The labels of its nodes.
                  type: object
                  additionalProperties: {type: string}
                nodeTaints:
                  description: Only pods that tolerate these get the flavor.
                  type: array
                  items:
                    type: object
                    required: [key, effect]
                    properties:
                      key: {type: string}
                      value: {type: string}
                      effect: {type: string}
                      timeAdded: {type: string, format: date-time}
                tolerations:
                  description: Pods that get the flavor are placed as if they had these too.
                  type: array
                  items:
                    type: object
                    properties:
                      key: {type: string}
                      operator: {type: string}
                      value: {type: string}
                      effect: {type: string}
                      tolerationSeconds: {type: integer, format: int64}
                topologyName: {description: The Topology of its nodes., type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadpriorityclasses.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: WorkloadPriorityClass
    listKind: WorkloadPriorityClassList
    plural: workloadpriorityclasses
    singular: workloadpriorityclass
    shortNames: [wpc]
  versions:
    - name: v1beta2
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Value, type: integer, jsonPath: .value}
      schema:
        openAPIV3Schema:
          type: object
          description: A priority among gangs that leaves their pods' own priority alone.
          required: [value]
          properties:
            value: {description: A higher one goes first., type: integer, format: int32}
            description: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: admissionchecks.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names: {kind: AdmissionCheck, listKind: AdmissionCheckList, plural: admissionchecks, singular: admissioncheck}
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          description: A step before admission that a ClusterQueue may ask for.
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [controllerName]
              properties:
                controllerName: {description: Tutti supports only kueue.x-k8s.io/provisioning-request., type: string}
                parameters:
                  description: Names a ProvisioningRequestConfig.
                  type: object
                  properties: {apiGroup: {type: string}, kind: {type: string}, name: {type: string}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequestconfigs.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ProvisioningRequestConfig
    listKind: ProvisioningRequestConfigList
    plural: provisioningrequestconfigs
    singular: provisioningrequestconfig
    shortNames: [prc]
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: The terms on which gangs ask for new nodes by ProvisioningRequest.
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [provisioningClassName]
              properties:
                provisioningClassName: {description: One that the cluster's autoscaler knows., type: string}
                parameters: {type: object, additionalProperties: {type: string}}
                managedResources:
                  description: Only pods that ask for one of these are in a request. All are if it is empty.
                  type: array
                  items: {type: string}
                retryStrategy:
                  type: object
                  properties:
                    backoffLimitCount: {description: Retries after the first attempt., type: integer, default: 3}
                    backoffBaseSeconds: {description: The first pause. Each is twice the last., type: integer, default: 60}
                    backoffMaxSeconds: {type: integer, default: 1800}
                podSetUpdates:
                  type: object
                  properties:
                    nodeSelector:
                      description: Keeps a gang to the nodes whose label has the value of a detail in its request's status.
                      type: array
                      items:
                        type: object
                        properties: {key: {type: string}, valueFromProvisioningClassDetail: {type: string}}
                podSetMergePolicy:
                  type: string
                  enum: [IdenticalPodTemplates, IdenticalWorkloadSchedulingRequirements]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Cluster
  names: {kind: Queue, listKind: QueueList, plural: queues, singular: queue, shortNames: [q, queue-v1beta1]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: State, type: string, jsonPath: .status.state, priority: 1}
        - {name: Pending, type: integer, jsonPath: .status.pending, priority: 1}
        - {name: Running, type: integer, jsonPath: .status.running, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: A share of the cluster. A PodGroup names it in spec.queue.
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                weight:
                  description: Its share compared with its siblings', unless deserved is set.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 65535
                  default: 1
                deserved:
                  description: Its share. What it leaves idle is lent.
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                capability:
                  description: The most that it may use.
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                guarantee:
                  type: object
                  properties:
                    resource:
                      description: What no other queue may use, even while it is idle.
                      type: object
                      additionalProperties: {x-kubernetes-int-or-string: true}
                reclaimable: {description: Whether what it borrows can be taken back. Absent means true., type: boolean}
                priority: {description: A higher one is served first., type: integer, format: int32, minimum: 0}
                parent: {description: The queue of whose share it has a part. Absent means root., type: string}
                dequeueStrategy:
                  description: Under fifo, no gang passes the first one.
                  type: string
                  enum: [traverse, fifo]
                  default: traverse
                affinity:
                  description: The nodes that it may use, by their label volcano.sh/nodegroup-name.
                  type: object
                  properties:
                    nodeGroupAffinity: &groups
                      type: object
                      properties:
                        requiredDuringSchedulingIgnoredDuringExecution: {type: array, items: {type: string}}
                        preferredDuringSchedulingIgnoredDuringExecution: {type: array, items: {type: string}}
                    nodeGroupAntiAffinity: *groups
                extendClusters:
                  description: Tutti doesn't support it. A queue that uses it is inactive, and an Event says so.
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                type: {description: Tutti supports no type but kube., type: string}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                state:
                  description: Nothing new starts in a queue that is not Open.
                  type: string
                  enum: [Open, Closing, Closed, Unknown]
                allocated:
                  description: What it and its descendants use.
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                pending: {type: integer, format: int32, minimum: 0}
                inqueue: {type: integer, format: int32, minimum: 0}
                running: {type: integer, format: int32, minimum: 0}
                unknown: {type: integer, format: int32, minimum: 0}
                completed: {type: integer, format: int32, minimum: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fairshareusages.scheduling.tutti.dev
  labels: {app.kubernetes.io/name: tutti}
spec:
  group: scheduling.tutti.dev
  scope: Cluster
  names: {kind: FairShareUsage, listKind: FairShareUsageList, plural: fairshareusages, singular: fairshareusage}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Share Among, type: string, jsonPath: .spec.shareAmong}
        - {name: Last Update, type: date, jsonPath: .spec.lastUpdate}
      schema:
        openAPIV3Schema:
          type: object
          description: The past usage by which gangs take turns. Tutti writes it, and reads it back when it starts.
          properties:
            spec:
              type: object
              properties:
                shareAmong: {type: string, enum: [None, LocalQueue, Namespace, User]}
                lastUpdate: {type: string, format: date-time}
                accounts:
                  description: >-
                    By a hash of the queue and of the LocalQueue, namespace or user: the mean accelerators and the mean
                    CPUs in use, in billionths.
                  type: object
                  x-kubernetes-map-type: atomic
                  additionalProperties: {type: array, minItems: 2, maxItems: 2, items: {type: integer, format: int64, minimum: 0}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: heropolicies.scheduling.tutti.dev
  labels: {app.kubernetes.io/name: tutti}
spec:
  group: scheduling.tutti.dev
  scope: Cluster
  names: {kind: HeroPolicy, listKind: HeroPolicyList, plural: heropolicies, singular: heropolicy, shortNames: [hero]}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Queue, type: string, jsonPath: .spec.queue.name}
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: Nodes, type: integer, jsonPath: .status.plan.nodes}
    - {name: Spares, type: integer, jsonPath: .status.plan.spares}
    - {name: Victims, type: integer, jsonPath: .status.plan.victimCount}
    - {name: Until, type: string, jsonPath: .spec.window.end}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Message, type: string, jsonPath: .status.message, priority: 1}
    schema:
      openAPIV3Schema:
        # The rest is generated from the types in src/api/hero.
        description: >-
          Lets the gangs of one queue take other queues' nominal quota, and keep it while
          they run.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              ceiling:
                additionalProperties:
                  anyOf: [{type: integer}, {type: string}]
                  minimum: 0
                  pattern: >-
                    ^((100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%|([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?)$
                  x-kubernetes-int-or-string: true
                description: >-
                  The most that the queue may use, by resource. A quantity, or a share of all
                  nodes such as 75%.
                type: object
              donors:
                description: >-
                  The queues or cohorts that give. Without it, the rest of the queue's cohort
                  tree, or every queue.
                items: {maxLength: 253, minLength: 1, type: string}
                type: array
                x-kubernetes-list-type: set
              drainAhead:
                description: How long before the window a submitted hero starts to gather nodes, such as 24h.
                pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|[smhdw]))+)$
                type: string
              dryRun: {description: "Publish the plan, and touch nothing.", type: boolean}
              floors:
                additionalProperties:
                  additionalProperties:
                    anyOf: [{type: integer}, {type: string}]
                    minimum: 0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                  type: object
                description: >-
                  What a donor keeps in each of its flavors, by queue and resource. A key like
                  product/h100 is for one flavor.
                type: object
              holdOnFailure:
                default: 15m
                description: How long a crashed hero keeps its nodes.
                pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|[smhdw]))+)$
                type: string
              namespaceSelector:
                description: Whose gangs are heroes. Other namespaces' gangs in the queue are ordinary ones.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key: {minLength: 1, type: string}
                        operator: {enum: [In, NotIn, Exists, DoesNotExist], type: string}
                        values: {items: {type: string}, type: array}
                      required: [key, operator]
                      type: object
                    type: array
                  matchLabels: {additionalProperties: {type: string}, type: object}
                type: object
                x-kubernetes-map-type: atomic
              notice:
                default: 5m
                description: >-
                  How long victims are warned before they are evicted, and a hero that outlasts
                  the policy.
                pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|[smhdw]))+)$
                type: string
              queue:
                description: The queue whose gangs are heroes.
                properties:
                  kind: {default: ClusterQueue, enum: [ClusterQueue, Queue], type: string}
                  name: {maxLength: 253, minLength: 1, type: string}
                required: [name]
                type: object
              spares:
                description: >-
                  Extra nodes that are kept for replacing failed members, and lent to preemptible
                  work.
                format: int32
                maximum: 10000
                minimum: 0
                type: integer
              window:
                description: When the policy is in force. Without it, always.
                properties:
                  end: {format: date-time, type: string}
                  start: {format: date-time, type: string}
                type: object
            required: [queue]
            type: object
            x-kubernetes-validations:
            - message: >-
                a Volcano Queue needs a namespaceSelector, since anyone may name it; {} admits
                all
              rule: self.queue.kind != 'Queue' || has(self.namespaceSelector)
          status:
            properties:
              backoffUntil: {format: date-time, type: string}
              conditions:
                items:
                  properties:
                    lastTransitionTime: {format: date-time, type: string}
                    message: {type: string}
                    reason: {type: string}
                    status: {enum: ["True", "False", Unknown], type: string}
                    type: {type: string}
                  required: [type, status]
                  type: object
                type: array
                x-kubernetes-list-map-keys: [type]
                x-kubernetes-list-type: map
              failedRuns: {type: integer}
              lastGoodSpec:
                description: >-
                  As JSON, the spec under which the policy holds its nodes. A running hero keeps
                  it after a faulty edit.
                type: string
              message: {type: string}
              observedGeneration: {format: int64, type: integer}
              phase:
                enum: [Idle, Planned, Draining, Running, Recovering, Blocked]
                type: string
              plan:
                properties:
                  byDonor:
                    description: The 100 that give most.
                    items:
                      properties:
                        flavor: {type: string}
                        floor: {type: string}
                        kind: {type: string}
                        lostGpuHours: {format: int64, type: integer}
                        queue: {type: string}
                        quota: {type: string}
                        quotaAfter: {type: string}
                        resource: {type: string}
                        victims: {type: integer}
                      type: object
                    type: array
                  evictAt: {format: date-time, type: string}
                  hero: {type: string}
                  holdUntil: {format: date-time, type: string}
                  id: {type: string}
                  keptPods: {type: integer}
                  lostGpuHours: {format: int64, type: integer}
                  nodes: {type: integer}
                  spares: {type: integer}
                  victimCount: {type: integer}
                  victims:
                    description: The first 100.
                    items:
                      properties:
                        evicted: {type: boolean}
                        kind: {type: string}
                        lostGpuHours: {format: int64, type: integer}
                        name: {type: string}
                        namespace: {type: string}
                        pods: {type: integer}
                        queue: {type: string}
                        whole: {type: boolean}
                      type: object
                    type: array
                type: object
            type: object
        required: [spec]
        type: object
