{{- if .Values.enabled }}
{{- $name := include "tutti.namespace" . }}
{{- if ne $name .Release.Namespace }}
{{- $found := lookup "v1" "Namespace" "" $name }}
{{- if or (not $found) (include "tutti.owns" (list . $found)) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "tutti.selector" . | nindent 4 }}
  {{- if include "tutti.records" . }}
  annotations:
    # The record's volume would go with it.
    helm.sh/resource-policy: keep
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
