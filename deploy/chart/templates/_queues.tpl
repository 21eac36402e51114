{{/* The kind behind each map of values. A Kueue that is older than v1beta2 gets the version that it serves. */}}
{{- define "tutti.kinds" -}}
{{- $kueue := dict "resourceFlavors" "ResourceFlavor" "topologies" "Topology" "cohorts" "Cohort"
      "clusterQueues" "ClusterQueue" "localQueues" "LocalQueue" "workloadPriorityClasses" "WorkloadPriorityClass" }}
{{- range $map, $kind := $kueue }}
  {{- $version := "v1beta2" }}
  {{- range list "v1alpha1" "v1beta1" "v1beta2" }}
    {{- if $.Capabilities.APIVersions.Has (printf "kueue.x-k8s.io/%s/%s" . $kind) }}{{ $version = . }}{{ end }}
  {{- end }}
{{ $map }}: {apiVersion: kueue.x-k8s.io/{{ $version }}, kind: {{ $kind }}}
{{- end }}
volcanoQueues: {apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue}
heroPolicies: {apiVersion: scheduling.tutti.dev/v1alpha1, kind: HeroPolicy}
priorityClasses: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass}
{{- end }}

{{/* Takes a value's path and its spec, and puts resourceGroups in the place of `flavor` and `quota`. */}}
{{- define "tutti.expandQuota" -}}
{{- $spec := last . }}
{{- if and (or $spec.quota $spec.flavor) (not $spec.resourceGroups) }}
  {{- if not (and $spec.quota $spec.flavor) }}
    {{- fail (printf "%s: give both `flavor` and `quota`, or `resourceGroups`" (first .)) }}
  {{- end }}
  {{- $resources := list }}
  {{- range $name, $amount := $spec.quota }}
    {{- $resources = append $resources (dict "name" $name "nominalQuota" (toJson $amount | trimAll "\"")) }}
  {{- end }}
  {{- $flavors := list (dict "name" $spec.flavor "resources" $resources) }}
  {{- $_ := set $spec "resourceGroups" (list (dict "coveredResources" (keys $spec.quota | sortAlpha) "flavors" $flavors)) }}
{{- end }}
{{- $_ := unset (unset $spec "quota") "flavor" }}
{{- end }}

{{/* Takes the root context and a map's name. Gives that map's objects, by NAMESPACE/NAME. */}}
{{- define "tutti.objects" -}}
{{- $root := first . }}
{{- $map := last . }}
{{- $values := include "tutti.values" $root | fromYaml }}
{{- $type := get (include "tutti.kinds" $root | fromYaml) $map }}
{{- $objects := dict }}
{{- range $name, $spec := get $values $map }}
  {{- $path := printf "%s.%s" $map $name }}
  {{- $namespaces := list "" }}
  {{- include "tutti.expandQuota" (list $path $spec) }}
  {{- if and (eq $map "clusterQueues") (not (hasKey $spec "namespaceSelector")) }}
    {{- $_ := set $spec "namespaceSelector" dict }}
  {{- end }}
  {{- if and (eq $map "clusterQueues") $spec.cohortName (hasSuffix "/v1beta1" $type.apiVersion) }}
    {{- $_ := unset (set $spec "cohort" $spec.cohortName) "cohortName" }}
  {{- end }}
  {{- if eq $map "localQueues" }}
    {{- $_ := required (printf "%s: `clusterQueue` is missing" $path) $spec.clusterQueue }}
    {{- $namespaces = coalesce $spec.namespaces $values.workNamespaces (list $root.Release.Namespace) }}
    {{- $_ := unset $spec "namespaces" }}
    {{- $own := include "tutti.namespace" $root }}
    {{- if and $values.webhook.enabled (has $own $namespaces) }}
      {{- fail (printf "%s would be in %s, where Tutti runs. The webhook leaves that namespace out, so its work would escape quota. List the namespaces of your work in `workNamespaces`, or give Tutti another `namespace`." $path $own) }}
    {{- end }}
  {{- end }}
  {{- range $namespace := $namespaces }}
    {{- $metadata := dict "name" $name "labels" (include "tutti.selector" $root | fromYaml) }}
    {{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
    {{- $body := ternary $spec (dict "spec" $spec) (hasSuffix "PriorityClass" $type.kind) }}
    {{- $_ := set $objects (printf "%s/%s" $namespace $name) (merge (dict "metadata" $metadata) $type $body) }}
  {{- end }}
{{- end }}
{{- toYaml $objects }}
{{- end }}

{{/* Takes an object and a hook's event. Helm has no hook that only deletes, so this one creates and then deletes. */}}
{{- define "tutti.deletion" -}}
{{- $object := first . }}
{{- $notes := dict "helm.sh/hook" (last .) "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $metadata := set (pick $object.metadata "name" "namespace") "annotations" $notes }}
{{- set (omit $object "status") "metadata" $metadata | toYaml }}
{{- end }}

{{/* The kinds whose objects are ordinary ones in this revision, and no hooks. */}}
{{- define "tutti.servedKinds" -}}
{{- $served := list }}
{{- range $type := include "tutti.kinds" . | fromYaml }}
  {{- if $.Capabilities.APIVersions.Has (printf "%s/%s" $type.apiVersion $type.kind) }}
    {{- $served = append $served $type.kind }}
  {{- end }}
{{- end }}
{{- join "," $served }}
{{- end }}
