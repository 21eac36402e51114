{{- if include "tutti.schedules" . }}
{{- $policies := .Values.admissionPolicies | default dict }}
{{- $names := (include "tutti.config" . | fromYaml).schedulerNames | default (list "tutti") }}
{{- $gangs := (include "tutti.workloadKinds" . | fromYaml).gangs }}
{{- $isExtender := eq (toString .Values.mode) "extender" }}
{{- if dig "protectQuota" "enabled" true $policies }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "tutti.clusterMetadata" (list . "-charges") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/resize]}
  matchConditions:
    - name: not-by-the-scheduler
      expression: request.userInfo.username != 'system:serviceaccount:{{ include "tutti.namespace" . }}:{{ .Values.name }}'
  variables:
    - name: isResizeInQueue
      expression: >-
        request.?subResource.orValue('') == 'resize' &&
        oldObject.metadata.?annotations[?'scheduling.tutti.dev/charge'].hasValue()
    # Of the pod as a whole, and of each container.
    {{- range $name, $object := dict "before" "oldObject" "after" "object" }}
    - name: {{ $name }}
      expression: >-
        ([dyn({{ $object }}.spec)] + dyn({{ $object }}.spec).containers + dyn({{ $object }}.spec).?initContainers.orValue([]))
        .map(part, {'name': dyn(part.?name.orValue('')), 'requests': dyn(part.?resources.?requests.orValue({}))})
    {{- end }}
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
{{ include "tutti.policyBinding" (list . "-charges" list) }}
{{- if and .Values.webhook.enabled (not $isExtender) (not (has "default-scheduler" $names)) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "tutti.clusterMetadata" (list . "-queued") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- include "tutti.workloadRules" . | nindent 6 }}
      {{- if hasKey $gangs "trainer.kubeflow.org" }}
      - {operations: [CREATE], apiGroups: [trainer.kubeflow.org], apiVersions: [v1alpha1], resources: [trainjobs]}
      {{- end }}
  matchConditions:
    - name: names-a-queue
      expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != ''
  variables:
    {{- include "tutti.podsVariable" . | nindent 4 }}
    - name: isTaken
      expression: >-
        request.kind.kind == 'TrainJob' ?
        (dyn(object).spec.?suspend.orValue(false) || has(object.metadata.ownerReferences) ||
        dyn(object).spec.?managedBy.orValue('') == 'kueue.x-k8s.io/multikueue' ||
        dyn(object).spec.?runtimePatches.orValue([]).exists(entry,
        entry.?trainingRuntimeSpec.?template.?spec.?replicatedJobs.orValue([]).exists(job,
        !(job.?template.?spec.?template.?spec.?schedulerName.orValue('') in {{ concat (list "" "default-scheduler") $names | toJson }})))) :
        variables.pods.all(pod,
        !(pod.?spec.?schedulerName.orValue('') in ['', 'default-scheduler']) || pod.?spec.?nodeName.orValue('') != '')
  validations:
    - expression: variables.isTaken == true
      reason: Forbidden
      message: >-
        it names a queue, but Tutti's webhook has not seen it, so it would run without quota.
        Try again once Tutti is ready.
---
{{ include "tutti.policyBinding" (list . "-queued" list) }}
{{- end }}
{{- end }}
{{- if dig "requireTutti" "enabled" false $policies }}
{{- if $isExtender }}
{{- fail "admissionPolicies.requireTutti needs mode: scheduler, since an extender's pods don't name Tutti" }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "tutti.clusterMetadata" (list . "-devices") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- include "tutti.workloadRules" . | nindent 6 }}
  matchConditions:
    # A static pod runs whether or not its kubelet may report it.
    - name: not-by-a-kubelet
      expression: "!('system:nodes' in request.userInfo.?groups.orValue([]))"
  variables:
    {{- include "tutti.podsVariable" . | nindent 4 }}
    - name: exemptPrefixes
      expression: {{ $policies.requireTutti.exemptResourcePrefixes | default list | toJson | quote }}
    # Kubernetes requires a limit for an extended resource.
    - name: withDevices
      expression: >-
        variables.pods.map(pod, pod.?spec.orValue({})).filter(spec, size(spec.?resourceClaims.orValue([])) > 0 ||
        (spec.?containers.orValue([]) + spec.?initContainers.orValue([])).exists(container,
        container.?resources.?limits.orValue({}).exists(resource,
        resource.contains('/') && !variables.exemptPrefixes.exists(prefix, resource.startsWith(prefix)) &&
        quantity(string(container.resources.limits[resource])).isGreaterThan(quantity('0')))))
  validations:
    - expression: variables.withDevices.all(spec, spec.?nodeName.orValue('') == '')
      reason: Forbidden
      message: a pod that asks for a GPU or another device can't set nodeName here. Use a nodeSelector.
    - expression: {{ printf "variables.withDevices.all(spec, spec.?schedulerName.orValue('') in %s)" (toJson $names) | quote }}
      reason: Forbidden
      message: >-
        a pod that asks for a GPU or another device must go through Tutti here.
        Set the label kueue.x-k8s.io/queue-name and no other scheduler, or set schedulerName to {{ first $names }}.
---
{{ include "tutti.policyBinding" (list . "-devices" ($policies.requireTutti.exemptNamespaces | default list)) }}
{{- end }}
{{- end }}
