{{/* Takes the root context, what follows Tutti's name, and the namespaces to leave out besides the usual two. */}}
{{- define "tutti.policyBinding" -}}
{{- $root := first . }}
{{- $selector := (include "tutti.config" $root | fromYaml).managedNamespaces | default dict }}
{{- $leftOut := concat (list "kube-system" (include "tutti.namespace" $root)) (last .) | uniq }}
{{- $term := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" $leftOut }}
{{- $_ := set $selector "matchExpressions" (prepend ($selector.matchExpressions | default list) $term) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "tutti.clusterMetadata" (initial .) | nindent 2 }}
spec:
  policyName: {{ printf "%s%s" $root.Values.name (index . 1) | quote }}
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      {{- toYaml $selector | nindent 6 }}
{{- end }}

{{/* The rules for pods and for what makes them. */}}
{{- define "tutti.workloadRules" -}}
- {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
- {operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
{{- if hasKey (include "tutti.workloadKinds" . | fromYaml).gangs "jobset.x-k8s.io" }}
- {operations: [CREATE], apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets]}
{{- end }}
{{- end }}

{{/* A variable for those: the pod, or the templates of the pods. */}}
{{- define "tutti.podsVariable" -}}
- name: pods
  expression: >-
    request.kind.kind == 'Pod' ? [dyn(object)] :
    request.kind.kind == 'Job' ? [dyn(object).spec.template] :
    dyn(object).?spec.?replicatedJobs.orValue([]).map(job, job.?template.?spec.?template.orValue({}))
{{- end }}
