{{/* The values, with the preset under them. */}}
{{- define "tutti.values" -}}
{{- $values := deepCopy .Values }}
{{- with .Values.preset }}
  {{- $preset := $.Files.Get (printf "values-%s.yaml" .) | fromYaml }}
  {{- $_ := set $values "namespace" ($values.namespace | default $preset.namespace) }}
  {{- $values = mergeOverwrite $preset $values }}
{{- end }}
{{- toYaml $values }}
{{- end }}

{{/* Work runs in `default` and in a parent chart's namespace, and the webhook leaves out Tutti's own. */}}
{{- define "tutti.namespace" -}}
{{- $isOwn := and .Chart.IsRoot (ne .Release.Namespace "default") }}
{{- (include "tutti.values" . | fromYaml).namespace | default (ternary .Release.Namespace "tutti-system" $isOwn) }}
{{- end }}

{{- define "tutti.schedules" -}}
{{- if and .Values.enabled (ne (toString .Values.mode) "none") }}true{{ end }}
{{- end }}

{{/* `helm upgrade --reuse-values` from a chart that had no recorder gives no such values. */}}
{{- define "tutti.records" -}}
{{- if and .Values.enabled (.Values.record | default dict).enabled }}true{{ end }}
{{- end }}

{{- define "tutti.image" -}}
{{- $image := .Values.image }}
{{- if $image.digest }}
{{- printf "%s@%s" $image.repository $image.digest | quote }}
{{- else }}
{{- printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion | toString) | quote }}
{{- end }}
{{- end }}

{{- define "tutti.selector" -}}
app.kubernetes.io/name: tutti
app.kubernetes.io/instance: {{ .Values.name | quote }}
{{- end }}

{{/* Takes the root context, and what follows Tutti's name. */}}
{{- define "tutti.clusterMetadata" -}}
{{- $root := first . -}}
name: {{ printf "%s%s" $root.Values.name (last .) | quote }}
labels:
  {{- include "tutti.selector" $root | nindent 2 }}
{{- end }}

{{- define "tutti.metadata" -}}
namespace: {{ include "tutti.namespace" (first .) | quote }}
{{ include "tutti.clusterMetadata" . }}
{{- end }}

{{- define "tutti.account" -}}
kind: ServiceAccount
name: {{ .Values.name | quote }}
namespace: {{ include "tutti.namespace" . | quote }}
{{- end }}

{{- define "tutti.config" -}}
{{- $head := dict "apiVersion" "scheduling.tutti.dev/v1alpha1" "kind" "SchedulerConfiguration" }}
{{- merge $head (include "tutti.values" . | fromYaml).config | toYaml }}
{{- end }}

{{/* Empty under `helm template`, where nothing can be looked up. */}}
{{- define "tutti.seesCluster" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}true{{ end }}
{{- end }}

{{/* Takes the root context and an object from the cluster. Empty unless the object belongs to this release. */}}
{{- define "tutti.owns" -}}
{{- $release := (first .).Release }}
{{- $notes := dig "metadata" "annotations" dict (last .) }}
{{- $name := get $notes "meta.helm.sh/release-name" }}
{{- if and (eq $name $release.Name) (eq (get $notes "meta.helm.sh/release-namespace") $release.Namespace) }}true{{ end }}
{{- end }}
