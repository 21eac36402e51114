---
# Source: tutti/templates/deployment.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "tutti"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
value: 1000000000
description: For Tutti's own pods.

---
# Source: tutti/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "tutti-system"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"

---
# Source: tutti/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "tutti-system"
  name: "tutti"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tutti
      app.kubernetes.io/instance: "tutti"
---
# Source: tutti/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "tutti-system"
  name: "tutti"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
---
# Source: tutti/templates/webhook.yaml
# Tutti fills it in. An upgrade keeps that, since the chart sets none of those fields.
apiVersion: v1
kind: Secret
metadata:
  namespace: "tutti-system"
  name: "tutti-webhook"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
---
# Source: tutti/templates/deployment.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "tutti-system"
  name: "tutti"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
data:
  config.yaml: |
    apiVersion: scheduling.tutti.dev/v1alpha1
    kind: SchedulerConfiguration
---
# Source: tutti/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "tutti"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
rules:
  # What it reads
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, persistentvolumeclaims, persistentvolumes, limitranges, resourcequotas]
    verbs: [list, watch]
  - {apiGroups: [""], resources: [namespaces, nodes, pods], verbs: [get]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, devicetaintrules, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [list, watch]}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, localqueues, cohorts, resourceflavors, workloadpriorityclasses, topologies]
    verbs: [list, watch]
  - {apiGroups: [kueue.x-k8s.io], resources: [admissionchecks, provisioningrequestconfigs], verbs: [list, watch]}
  - {apiGroups: [scheduling.tutti.dev], resources: [heropolicies, fairshareusages], verbs: [list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues], resourceNames: [default], verbs: [get]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], resourceNames: [default], verbs: [get]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  # Workloads
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list, watch, patch]}
  - {apiGroups: [kubeflow.org], resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [get, list, watch, patch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [workload.codeflare.dev], resources: [appwrappers], verbs: [get, list, watch, patch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [workloads], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups], verbs: [get, list, watch, patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups/status], verbs: [patch]}
  # Binding, evicting and holding
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [patch, delete]}
  - {apiGroups: [""], resources: [nodes, persistentvolumeclaims, persistentvolumes], verbs: [patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, patch, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [patch]}
  # Asking for nodes
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [create, delete]}
  - {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
  - {apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io], resources: [podgroups], verbs: [get]}
  # Status
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [patch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups, podgroups/status], verbs: [patch]}
  - {apiGroups: [scheduling.tutti.dev], resources: [heropolicies/status], verbs: [patch]}
  - {apiGroups: [scheduling.tutti.dev], resources: [fairshareusages], verbs: [create, patch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues/status], verbs: [patch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues/status, localqueues/status, cohorts/status], verbs: [patch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: ["tutti"]
    verbs: [get, update]
---
# Source: tutti/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "tutti-view"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io, scheduling.k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues], verbs: [get, list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list, watch]}
  - {apiGroups: [kubeflow.org], resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs], verbs: [get, list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [get, list, watch]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [get, list, watch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get, list, watch]}
  - {apiGroups: [workload.codeflare.dev], resources: [appwrappers], verbs: [get, list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [workloads], verbs: [get, list, watch]}
---
# Source: tutti/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "tutti-edit"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [create, update, patch, delete]

---
# Source: tutti/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "tutti"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tutti"}
subjects:
  - kind: ServiceAccount
    name: "tutti"
    namespace: "tutti-system"
---
# Source: tutti/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "tutti-system"
  name: "tutti"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["tutti"]
    verbs: [get, watch, create, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: ["tutti-webhook"]
    verbs: [get, update]
---
# Source: tutti/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "tutti-system"
  name: "tutti"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "tutti"}
subjects:
  - kind: ServiceAccount
    name: "tutti"
    namespace: "tutti-system"

---
# Source: tutti/templates/monitoring.yaml
apiVersion: v1
kind: Service
metadata:
  namespace: "tutti-system"
  name: "tutti-metrics"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
    app.kubernetes.io/component: metrics
spec:
  # A replica that is not ready has the most to tell.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
  ports:
    - {name: metrics, port: 10270, targetPort: health}

---
# Source: tutti/templates/webhook.yaml
apiVersion: v1
kind: Service
metadata:
  namespace: "tutti-system"
  name: "tutti-webhook"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
spec:
  selector:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
  ports:
    - {name: webhook, port: 10271, targetPort: webhook}
---
# Source: tutti/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "tutti-system"
  name: "tutti"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: tutti
      app.kubernetes.io/instance: "tutti"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: tutti
        app.kubernetes.io/name: tutti
      annotations:
        checksum/config: 354b3c812a3ee3c7c22420527f25e57a80132075d7229f6af287e21c949406e0
    spec:
      serviceAccountName: "tutti"
      priorityClassName: "tutti"
      # The sleep below, and up to 20 s to finish the gangs that are being bound.
      terminationGracePeriodSeconds: 40
      enableServiceLinks: false
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: tutti
                    app.kubernetes.io/instance: "tutti"
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tutti
          image: "tutti:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/tutti/config.yaml
            - --name=tutti
            - --namespace=tutti-system
            - --leader-elect
            - --listen=:10270
            - --webhook-listen=:10250
            - --webhook-service=tutti-webhook:10271
          ports:
            - {name: health, containerPort: 10270}
            - {name: webhook, containerPort: 10250}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          # Patient, since all replicas list again at once after the API server restarts, and the webhook needs one.
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 12
          # Lets the Service drop the pod before it stops answering.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests:
              cpu: 250m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/tutti, readOnly: true}
      volumes:
        - name: config
          configMap: {name: "tutti"}
---
# Source: tutti/templates/webhook.yaml
# Tutti fills it in, and has no right to create it, so it can't come back after an uninstall.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: "tutti"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"

---
# Source: tutti/templates/flow-schemas.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: "tutti-leases"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {"name":"tutti","namespace":"tutti-system"}}
      resourceRules:
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: ["*"], namespaces: ["tutti-system"]}
---
# Source: tutti/templates/flow-schemas.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: "tutti"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {"name":"tutti","namespace":"tutti-system"}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}

---
# Source: tutti/templates/deployment.yaml
# Tutti fills it in, and makes it again if it is deleted.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  namespace: "tutti-system"
  name: "tutti"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
---
# Source: tutti/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "tutti-charges"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/resize]}
  matchConditions:
    - name: not-by-the-scheduler
      expression: request.userInfo.username != 'system:serviceaccount:tutti-system:tutti'
  variables:
    - name: isResizeInQueue
      expression: >-
        request.?subResource.orValue('') == 'resize' &&
        oldObject.metadata.?annotations[?'scheduling.tutti.dev/charge'].hasValue()
    # Of the pod as a whole, and of each container.
    - name: after
      expression: >-
        ([dyn(object.spec)] + dyn(object.spec).containers + dyn(object.spec).?initContainers.orValue([]))
        .map(part, {'name': dyn(part.?name.orValue('')), 'requests': dyn(part.?resources.?requests.orValue({}))})
    - name: before
      expression: >-
        ([dyn(oldObject.spec)] + dyn(oldObject.spec).containers + dyn(oldObject.spec).?initContainers.orValue([]))
        .map(part, {'name': dyn(part.?name.orValue('')), 'requests': dyn(part.?resources.?requests.orValue({}))})
  validations:
    # A bind replaces both, so a copy of a pod may bring them along unless it has a node.
    - expression: >-
        request.operation == 'CREATE' && object.spec.?nodeName.orValue('') == '' ||
        ['scheduling.tutti.dev/charge', 'scheduling.tutti.dev/attempt'].all(key,
        object.metadata.?annotations[?key].orValue('') ==
        (request.operation == 'CREATE' ? '' : oldObject.metadata.?annotations[?key].orValue('')))
      reason: Forbidden
      message: only Tutti may change a pod's annotations scheduling.tutti.dev/charge and scheduling.tutti.dev/attempt.
    - expression: >-
        !variables.isResizeInQueue || variables.after.all(after, variables.before.all(before,
        before.name != after.name || after.requests.all(resource,
        !quantity(after.requests[resource]).isGreaterThan(quantity(before.requests[?resource].orValue('0'))))))
      reason: Forbidden
      message: a pod in a queue can't grow in place, since that would pass its quota. Submit it again with larger requests.
---
# Source: tutti/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "tutti-queued"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      - {operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
      - {operations: [CREATE], apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets]}
      - {operations: [CREATE], apiGroups: [trainer.kubeflow.org], apiVersions: [v1alpha1], resources: [trainjobs]}
  matchConditions:
    - name: names-a-queue
      expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != ''
  variables:
    - name: pods
      expression: >-
        request.kind.kind == 'Pod' ? [dyn(object)] :
        request.kind.kind == 'Job' ? [dyn(object).spec.template] :
        dyn(object).?spec.?replicatedJobs.orValue([]).map(job, job.?template.?spec.?template.orValue({}))
    - name: isTaken
      expression: >-
        request.kind.kind == 'TrainJob' ?
        (dyn(object).spec.?suspend.orValue(false) || has(object.metadata.ownerReferences) ||
        dyn(object).spec.?managedBy.orValue('') == 'kueue.x-k8s.io/multikueue' ||
        dyn(object).spec.?runtimePatches.orValue([]).exists(entry,
        entry.?trainingRuntimeSpec.?template.?spec.?replicatedJobs.orValue([]).exists(job,
        !(job.?template.?spec.?template.?spec.?schedulerName.orValue('') in ["","default-scheduler","tutti"])))) :
        variables.pods.all(pod,
        !(pod.?spec.?schedulerName.orValue('') in ['', 'default-scheduler']) || pod.?spec.?nodeName.orValue('') != '')
  validations:
    - expression: variables.isTaken == true
      reason: Forbidden
      message: >-
        it names a queue, but Tutti's webhook has not seen it, so it would run without quota.
        Try again once Tutti is ready.
---
# Source: tutti/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "tutti-charges"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
spec:
  policyName: "tutti-charges"
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - tutti-system
---
# Source: tutti/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "tutti-queued"
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/instance: "tutti"
spec:
  policyName: "tutti-queued"
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - tutti-system
