{{- if and .Values.enabled (not (include "tutti.schedules" .)) (not (include "tutti.records" .)) }}
{{- fail "mode: none installs only the recorder, so set record.enabled: true" }}
{{- end }}
{{- if include "tutti.records" . }}
{{- $record := .Values.record }}
{{- $name := printf "%s-record" .Values.name }}
{{- /* Its pod must not match the scheduler's Services. */}}
{{- $selector := dict "app.kubernetes.io/name" "tutti-record" "app.kubernetes.io/instance" .Values.name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tutti.metadata" (list . "-record") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tutti.clusterMetadata" (list . "-record") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods, nodes, namespaces, limitranges], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses, podgroups], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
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
  - {apiGroups: [scheduling.tutti.dev], resources: [heropolicies], verbs: [list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  {{- range include "tutti.workloadKinds" . | fromYaml }}
  {{- range $group, $resources := . }}
  - {apiGroups: [{{ $group }}], resources: [{{ join ", " $resources }}], verbs: [list, watch]}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "tutti.clusterMetadata" (list . "-record") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ include "tutti.namespace" . | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tutti.metadata" (list . "-record") | nindent 2 }}
data:
  config.yaml: |
    {{- include "tutti.config" . | nindent 4 }}
{{- if not $record.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "tutti.metadata" (list . "-record") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $record.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $record.size | default "10Gi" | quote }}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tutti.metadata" (list . "-record") | nindent 2 }}
spec:
  replicas: 1
  # A record has one writer.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (deepCopy $selector) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/config" (include "tutti.config" . | sha256sum) }}
        {{- merge $checksum .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ quote $name }}
      enableServiceLinks: false
      {{- range $field := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      securityContext:
        {{- /* A new volume belongs to root. */}}
        {{- $context := deepCopy .Values.podSecurityContext }}
        {{- with $context.runAsGroup }}{{ $context = merge $context (dict "fsGroup" .) }}{{ end }}
        {{- toYaml $context | nindent 8 }}
      containers:
        - name: record
          image: {{ include "tutti.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - record
            - /record/cluster.db
            - --config=/etc/tutti/config.yaml
            {{- if eq (toString .Values.logFormat) "json" }}
            - --log-format=json
            {{- end }}
          {{- with .Values.logLevel }}
          env:
            - {name: RUST_LOG, value: {{ quote . }}}
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/tutti, readOnly: true}
            - {name: record, mountPath: /record}
      volumes:
        - name: config
          configMap: {name: {{ quote $name }}}
        - name: record
          persistentVolumeClaim: {claimName: {{ $record.existingClaim | default $name | quote }}}
{{- end }}
