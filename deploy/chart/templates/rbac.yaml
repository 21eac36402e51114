{{- if include "tutti.schedules" . }}
{{- $config := include "tutti.config" . | fromYaml }}
{{- $workloads := include "tutti.workloadKinds" . | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tutti.metadata" (list . "") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tutti.clusterMetadata" (list . "") | nindent 2 }}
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
  {{- range $group, $resources := $workloads.gangs }}
  - {apiGroups: [{{ $group }}], resources: [{{ join ", " $resources }}], verbs: [get, list, watch, patch]}
  {{- end }}
  {{- range $group, $resources := $workloads.others }}
  - {apiGroups: [{{ $group }}], resources: [{{ join ", " $resources }}], verbs: [list, watch]}
  {{- end }}
  {{- if hasKey $workloads.others "scheduling.k8s.io" }}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups], verbs: [get, list, watch, patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups/status], verbs: [patch]}
  {{- end }}
  {{- range .Values.rbac.otherOwners }}
  {{- $parts := splitn "." 2 . }}
  - {apiGroups: [{{ $parts._1 | quote }}], resources: [{{ $parts._0 | quote }}], verbs: [get]}
  {{- end }}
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
  {{- if dig "writeQueueStatus" true $config }}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues/status], verbs: [patch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues/status, localqueues/status, cohorts/status], verbs: [patch]}
  {{- end }}
  {{- if .Values.webhook.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ .Values.name | quote }}]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "tutti.clusterMetadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Values.name | quote }}}
subjects:
  - {{ include "tutti.account" . | indent 4 | trim }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tutti.metadata" (list . "") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .Values.name | quote }}]
    verbs: [get, watch, create, update]
  {{- if .Values.webhook.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: ["{{ .Values.name }}-webhook"]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tutti.metadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Values.name | quote }}}
subjects:
  - {{ include "tutti.account" . | indent 4 | trim }}
{{- end }}
