# Every field that the scheduler reads. What a snapshot must not keep says `hush`.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: &metadata
    name: a
    namespace: team
    uid: u1
    generation: 2
    creationTimestamp: "2026-03-16T08:00:00Z"
    labels: {app: a, kueue.x-k8s.io/queue-name: q}
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: hush
      scheduling.tutti.dev/hush: hush
      scheduling.k8s.io/group-name: g
      scheduling.tutti.dev/attempt: number=1,size=2,cutoff=1773648000,owner=811c9dc5
      scheduling.tutti.dev/charge: queue=ClusterQueue/q,flavors=f
      scheduling.tutti.dev/max-runtime: 1h
      pv.kubernetes.io/bind-completed: "yes"
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: u0, controller: true}]
    managedFields: [{manager: hush}]
  spec: &pod
    schedulerName: tutti
    priority: 5
    priorityClassName: high
    preemptionPolicy: Never
    runtimeClassName: gpu
    restartPolicy: Always
    activeDeadlineSeconds: 60
    serviceAccountName: hush
    imagePullSecrets: [{name: hush}]
    hostNetwork: true
    hostUsers: false
    schedulingGates: [{name: example.com/gate}]
    overhead: {cpu: 100m}
    resources: {limits: {memory: 9Gi}}
    nodeSelector: {pool: gpu}
    tolerations: [{key: gpu, operator: Exists}]
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: a}}, topologyKey: rack}]
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, labelSelector: {}}]
    containers:
    - &container
      name: main
      image: hush
      command: [hush]
      args: [hush]
      workingDir: hush
      restartPolicyRules: [{action: RestartAllContainers, exitCodes: {operator: In, values: [42]}}]
      volumeMounts: [{name: hush, mountPath: hush}, {name: hush, mountPath: hush, bindMountOptions: [noexec]}]
      env: [{name: hush, value: hush}]
      envFrom: [{secretRef: {name: hush}}]
      livenessProbe: {httpGet: {httpHeaders: [{name: hush, value: hush}]}}
      lifecycle: {preStop: {exec: {command: [hush]}}}
      ports: [{name: hush, containerPort: 80, protocol: UDP}, {containerPort: 81, hostPort: 8081, hostIP: 127.0.0.1}]
      resources: {requests: {cpu: 1}, limits: {nvidia.com/gpu: 2}}
    initContainers: [{<<: *container, name: sidecar, restartPolicy: Always}]
    ephemeralContainers: [*container]
    volumes:
    - {name: hush, secret: {secretName: hush}}
    - {name: hush, csi: {driver: hush, volumeAttributes: {key: hush}}}
    - {name: data, persistentVolumeClaim: {claimName: data}}
    - {name: scratch, ephemeral: {volumeClaimTemplate: {metadata: {annotations: {a: hush}}, spec: {}}}}
    - {name: disk, rbd: {keyring: hush}}
  status:
    phase: Running
    message: hush
    startTime: "2026-03-16T08:00:05Z"
    conditions:
    - {type: Ready, status: "True", message: hush}
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-03-16T08:00:01Z"}
    - {type: DisruptionTarget, status: "True", reason: PreemptionByScheduler}
    containerStatuses:
    - {name: main, image: hush, state: {terminated: {message: hush}}, resources: {requests: {cpu: 2}}}
    initContainerStatuses: [{name: sidecar, resources: {}, allocatedResources: {cpu: 3}}]
- apiVersion: v1
  kind: Pod
  metadata: {name: leaving, deletionTimestamp: "2026-03-16T09:00:00Z"}
  spec: {nodeName: n1, containers: [*container]}
- apiVersion: v1
  kind: Pod
  metadata:
    name: resized
    annotations: {volcano.sh/network-topology-mode: soft, volcano.sh/network-topology-highest-tier: "2"}
  spec: {resources: {requests: {cpu: 1, memory: 1Gi}}}
  status: {resources: {requests: {cpu: 2}}, allocatedResources: {memory: 2Gi}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: elastic}
  spec: {parallelism: 4, scheduling: {schedulingPolicy: {gang: {minCount: 2}}, disruptionMode: {all: {}}}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: close}
  spec: {scheduling: {schedulingPolicy: {basic: {}}, schedulingConstraints: {topology: [{key: rack}]}}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: claiming}
  spec: {scheduling: {resourceClaims: [{name: c, resourceClaimName: hush}]}}
- {apiVersion: v1, kind: Namespace, metadata: {name: ml, annotations: {scheduling.volcano.sh/queue-name: q}}}
- {apiVersion: v1, kind: Pod, metadata: {name: b}, spec: {resourceClaims: [{name: c, resourceClaimName: d}, {name: e, resourceClaimTemplateName: f}]}, status: {resourceClaimStatuses: [{name: e, resourceClaimName: g}], extendedResourceClaimStatus: {resourceClaimName: h, requestMappings: [{containerName: i, resourceName: j, requestName: k}]}}}
- {apiVersion: v1, kind: Pod, metadata: {name: c}, spec: {workloadRef: {name: w, podGroup: g, podGroupReplicaKey: k}}}
- {apiVersion: v1, kind: Pod, metadata: {name: d}, spec: {schedulingGroup: {podGroupName: g}}}
- apiVersion: batch/v1
  kind: Job
  metadata: *metadata
  spec: &job
    parallelism: 2
    completions: 4
    completionMode: Indexed
    suspend: true
    manualSelector: true
    managedBy: kueue.x-k8s.io/multikueue
    activeDeadlineSeconds: 30
    podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
    template: {metadata: *metadata, spec: *pod}
  status: {succeeded: 1, failedIndexes: "2", conditions: &conditions [{type: Failed, status: "True", message: hush}]}
- apiVersion: jobset.x-k8s.io/v1alpha2
  kind: JobSet
  metadata: *metadata
  spec: &set
    suspend: true
    startupPolicy: {startupPolicyOrder: InOrder}
    replicatedJobs:
    - {name: first, replicas: 2, template: {metadata: *metadata, spec: *job}}
    - {name: second, dependsOn: [{name: first, status: Complete}], template: {spec: *job}}
  status: {restarts: 1, conditions: *conditions, replicatedJobsStatus: [{name: first, succeeded: 1}]}
- apiVersion: trainer.kubeflow.org/v1alpha1
  kind: TrainJob
  metadata: *metadata
  spec:
    suspend: true
    activeDeadlineSeconds: 20
    runtimeRef: {name: a}
    initializer: {model: {storageUri: hush, secretRef: {name: hush}}}
    trainer: {numNodes: 2, image: hush, command: [hush], env: [{name: hush, value: hush}]}
    runtimePatches: [{manager: hush, trainingRuntimeSpec: {template: {spec: *set}}}]
  status: {conditions: *conditions}
- apiVersion: trainer.kubeflow.org/v1alpha1
  kind: TrainingRuntime
  metadata: *metadata
  spec: {mlPolicy: {mpi: {sshAuthMountPath: hush}}, template: {metadata: *metadata, spec: *set}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: *metadata
  spec:
    replicas: 2
    template: &template
      metadata: {labels: {app: a}, annotations: {a: hush}}
      spec: {schedulerName: tutti, containers: [*container]}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: *metadata
  spec: {replicas: 2, podManagementPolicy: Parallel, serviceName: hush, template: *template}
- apiVersion: leaderworkerset.x-k8s.io/v1
  kind: LeaderWorkerSet
  metadata: *metadata
  spec:
    replicas: 2
    startupPolicy: LeaderReady
    leaderWorkerTemplate: {size: 3, leaderTemplate: *template, workerTemplate: *template}
- apiVersion: batch/v1
  kind: CronJob
  metadata: *metadata
  spec: {suspend: true, schedule: hush, jobTemplate: {spec: {template: *template}}}
- apiVersion: ray.io/v1
  kind: RayCluster
  metadata: *metadata
  spec: &ray
    suspend: true
    enableInTreeAutoscaling: true
    autoscalerOptions: {image: hush, resources: {requests: {cpu: 2}}}
    headGroupSpec: {rayStartParams: {redis-password: hush}, template: *template}
    workerGroupSpecs:
    - {groupName: a, replicas: 9, minReplicas: 1, maxReplicas: 3, template: *template}
    - {groupName: b, replicas: 1, numOfHosts: 2, suspend: true, template: *template}
  status: {stateTransitionTimes: {ready: "2026-03-16T08:00:00Z"}, head: {podIP: hush}}
- apiVersion: ray.io/v1
  kind: RayJob
  metadata: *metadata
  spec:
    entrypoint: hush
    runtimeEnvYAML: hush
    shutdownAfterJobFinishes: true
    activeDeadlineSeconds: 9
    submissionMode: K8sJobMode
    rayClusterSpec: *ray
    submitterPodTemplate: *template
  status: {jobDeploymentStatus: Running, startTime: "2026-03-16T08:00:00Z", message: hush}
- apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  metadata: *metadata
  spec:
    runPolicy: &runPolicy {suspend: true, activeDeadlineSeconds: 9, schedulingPolicy: {priorityClass: high}}
    elasticPolicy: {rdzvHost: hush}
    pytorchReplicaSpecs: &replicaSpecs
      Master: {template: *template}
      Worker: {replicas: 2, restartPolicy: Always, template: *template}
  status: {conditions: *conditions}
- apiVersion: kubeflow.org/v1
  kind: TFJob
  metadata: *metadata
  spec: {runPolicy: *runPolicy, tfReplicaSpecs: *replicaSpecs}
- apiVersion: kubeflow.org/v1
  kind: XGBoostJob
  metadata: *metadata
  spec: {runPolicy: *runPolicy, xgbReplicaSpecs: *replicaSpecs}
- apiVersion: kubeflow.org/v1
  kind: PaddleJob
  metadata: *metadata
  spec: {runPolicy: *runPolicy, paddleReplicaSpecs: *replicaSpecs}
- apiVersion: kubeflow.org/v1
  kind: JAXJob
  metadata: *metadata
  spec: {runPolicy: *runPolicy, jaxReplicaSpecs: *replicaSpecs}
- apiVersion: kubeflow.org/v1
  kind: MPIJob
  metadata: *metadata
  spec: {runPolicy: *runPolicy, mpiReplicaSpecs: *replicaSpecs}
- apiVersion: kubeflow.org/v2beta1
  kind: MPIJob
  metadata: *metadata
  spec: {runPolicy: *runPolicy, mpiReplicaSpecs: *replicaSpecs, launcherCreationPolicy: WaitForWorkersReady, sshAuthMountPath: hush}
- apiVersion: sparkoperator.k8s.io/v1beta2
  kind: SparkApplication
  metadata: *metadata
  spec:
    suspend: true
    type: Python
    mode: cluster
    batchScheduler: tutti
    arguments: [hush]
    memoryOverheadFactor: "0.2"
    sparkConf: {spark.executor.pyspark.memory: 1g, spark.hadoop.fs.s3a.secret.key: hush}
    dynamicAllocation: {enabled: true, minExecutors: 1, initialExecutors: 3}
    nodeSelector: {pool: gpu}
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: keys, secret: {secretName: hush}}]
    driver: {cores: 2, memory: 2g, env: [{name: hush}], volumeMounts: [{name: data, mountPath: hush}], template: *template}
    executor: {instances: 2, coreRequest: 500m, gpu: {name: nvidia.com/gpu, quantity: 1}, sidecars: [*container]}
  status: {submissionAttempts: 1, applicationState: {state: RUNNING, errorMessage: hush}}
- apiVersion: batch.volcano.sh/v1alpha1
  kind: Job
  metadata: *metadata
  spec:
    schedulerName: volcano
    priorityClassName: high
    queue: q
    minAvailable: 2
    plugins: {ssh: [hush]}
    tasks: [{name: a, replicas: 2, template: *template}, {name: b, replicas: 1, dependsOn: {name: [a]}, template: *template}]
  status: {state: {phase: Completed, message: hush}}
- apiVersion: workload.codeflare.dev/v1beta2
  kind: AppWrapper
  metadata: *metadata
  spec:
    suspend: true
    components:
    - template: {apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {parallelism: 2, template: *template}}
    - template: {apiVersion: v1, kind: Secret, stringData: {key: hush}}
    - template: {apiVersion: example.com/v1, kind: Trial, spec: {token: hush, workers: [{template: *template}]}}
      podSets: [{path: "template.spec.workers[0].template", replicas: 3}]
  status: {phase: Running}
- apiVersion: scheduling.k8s.io/v1alpha1
  kind: Workload
  metadata: *metadata
  spec: {podGroups: [{name: g, policy: {gang: {minCount: 2}}}]}
- apiVersion: scheduling.k8s.io/v1beta1
  kind: PodGroup
  metadata: *metadata
  spec:
    schedulingPolicy: {gang: {minCount: 2}}
    schedulingConstraints: {topology: [{key: rack}]}
    disruptionMode: {all: {}}
    priorityClassName: high
- apiVersion: scheduling.volcano.sh/v1beta1
  kind: PodGroup
  metadata: *metadata
  spec:
    minMember: 2
    minTaskMember: {worker: 1}
    minResources: {cpu: 1}
    queue: q
    priorityClassName: high
    networkTopology: {mode: soft, highestTierAllowed: 1}
    subGroupPolicy: [{name: s, subGroupSize: 2}]
  status: {phase: Running, running: 1, succeeded: 2, failed: 3}
- {apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: *metadata, spec: {minMember: 2}}
- apiVersion: v1
  kind: Node
  metadata: {name: n1, labels: {rack: r}, annotations: {a: hush, scheduling.tutti.dev/hold: "plan=p,role=spare,cpu=1"}}
  spec: {unschedulable: true, providerID: hush, taints: [{key: gpu, value: a, effect: NoSchedule}]}
  status: {allocatable: {cpu: 4}, declaredFeatures: [A], addresses: [{address: hush}], images: [{names: [hush]}]}
- {apiVersion: v1, kind: Namespace, metadata: *metadata}
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata: *metadata
  value: 5
  globalDefault: true
  preemptionPolicy: Never
  description: hush
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: *metadata, value: 5, description: hush}
- apiVersion: topology.volcano.sh/v1alpha1
  kind: HyperNode
  metadata: *metadata
  spec: {tier: 1, tierName: rack, members: [{type: Node, selector: {exactMatch: {name: n1}}}]}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: *metadata, spec: {levels: [{nodeLabel: rack}]}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: *metadata
  spec:
    <<: &traits {storageClassName: s, accessModes: [ReadWriteOnce], volumeMode: Block, volumeAttributesClassName: v}
    resources: {requests: {storage: 1Gi}}
    selector: {matchLabels: {a: b}}
    volumeName: a
    dataSource: {name: hush}
  status: {phase: Lost}
- apiVersion: v1
  kind: PersistentVolume
  metadata: *metadata
  spec:
    <<: *traits
    capacity: {storage: 1Gi}
    claimRef: {namespace: team, name: a, uid: u1}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: Exists}]}]}}
    mountOptions: [hush]
    csi: {driver: d, volumeHandle: hush, volumeAttributes: {a: hush}, nodeStageSecretRef: {name: hush}}
  status: {phase: Bound}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: old}, spec: {cinder: {volumeID: hush}}}
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: *metadata
  provisioner: d
  parameters: {key: hush}
  volumeBindingMode: WaitForFirstConsumer
  allowedTopologies: [{matchLabelExpressions: [{key: rack, values: [r]}]}]
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: *metadata
  spec: {drivers: [{name: d, nodeID: hush, allocatable: {count: 3}}]}
- apiVersion: storage.k8s.io/v1
  kind: CSIDriver
  metadata: *metadata
  spec: {storageCapacity: true, preventPodSchedulingIfMissing: true, tokenRequests: [{audience: hush}]}
- apiVersion: storage.k8s.io/v1
  kind: CSIStorageCapacity
  metadata: *metadata
  storageClassName: s
  nodeTopology: {}
  capacity: 9Gi
  maximumVolumeSize: 2Gi
- apiVersion: storage.k8s.io/v1
  kind: VolumeAttachment
  metadata: *metadata
  spec: {nodeName: n1, source: {persistentVolumeName: a, inlineVolumeSpec: {csi: {volumeHandle: hush}}}}
  status: {attachmentMetadata: {a: hush}}
- apiVersion: kueue.x-k8s.io/v1beta1
  kind: ClusterQueue
  metadata: *metadata
  spec: {cohort: c, namespaceSelector: {}}
  status: {effectiveQuotas: {}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: *metadata, spec: {clusterQueue: q}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: Cohort, metadata: *metadata, spec: {parentName: c}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: *metadata, spec: {nodeLabels: {rack: r}}}
- {apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: *metadata, spec: {weight: 2}, status: {state: Closed}}
- {apiVersion: v1, kind: ResourceQuota, metadata: *metadata, spec: {hard: {pods: 9}, scopes: [Terminating], scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: Exists}]}}, status: {used: {pods: 1}}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: AdmissionCheck
  metadata: *metadata
  spec:
    controllerName: kueue.x-k8s.io/provisioning-request
    parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: atomic}
  status: {conditions: *conditions}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ProvisioningRequestConfig
  metadata: *metadata
  spec:
    provisioningClassName: queued
    managedResources: [nvidia.com/gpu]
    retryStrategy: {backoffLimitCount: 1}
    podSetUpdates: {nodeSelector: [{key: order, valueFromProvisioningClassDetail: OrderName}]}
    podSetMergePolicy: IdenticalPodTemplates
- {apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: *metadata, spec: {provisioningClassName: queued, parameters: {a: hush}}}
- {apiVersion: v1, kind: LimitRange, metadata: *metadata, spec: {limits: [{type: Container, default: {cpu: 1}}]}}
- apiVersion: scheduling.tutti.dev/v1alpha1
  kind: FairShareUsage
  metadata: *metadata
  spec: {shareAmong: User, lastUpdate: "2027-01-15T08:00:00Z", accounts: {0a: [1, 2]}}
- apiVersion: node.k8s.io/v1
  kind: RuntimeClass
  metadata: *metadata
  handler: hush
  overhead: {podFixed: {cpu: 100m}}
  scheduling: {nodeSelector: {pool: gpu}}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: *metadata
  spec: {selector: {}, minAvailable: 1}
  status: {observedGeneration: 2, disruptionsAllowed: 4, conditions: *conditions}
- apiVersion: scheduling.tutti.dev/v1alpha1
  kind: HeroPolicy
  metadata: *metadata
  spec: {queue: {name: q}, spares: 1}
  status: {phase: Draining, observedGeneration: 2, failedRuns: 1, backoffUntil: "2026-03-17T00:00:00Z", plan: {id: p}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: *metadata
  spec: {driver: d, nodeName: n1, pool: {name: p, resourceSliceCount: 1}, devices: [{name: a, attributes: {b: {int: 1}}}]}
- apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  metadata: *metadata
  spec: {selectors: [{cel: {expression: "true"}}], extendedResourceName: example.com/gpu}
- apiVersion: resource.k8s.io/v1
  kind: DeviceTaintRule
  metadata: *metadata
  spec: {deviceSelector: {driver: d}, taint: {key: k, effect: NoSchedule}}
  status: {conditions: [{type: EvictionInProgress, message: hush}]}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: *metadata
  spec: &devices {devices: {requests: [{name: r, exactly: {deviceClassName: c}}], constraints: [{matchAttribute: d/b}]}}
  status:
    allocation:
      devices: {results: [{request: r, driver: d, pool: p, device: a}], config: [{opaque: {parameters: hush}}]}
      nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}]}
    reservedFor: [{resource: pods, name: a, uid: b}]
    devices: [{driver: d, pool: p, device: a, data: hush}]
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: *metadata, spec: {spec: *devices}}
