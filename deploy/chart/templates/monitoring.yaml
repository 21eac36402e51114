{{- if include "tutti.schedules" . }}
{{- /* `helm upgrade --reuse-values` from a chart that had none of these gives none. */}}
{{- $values := .Values.monitoring | default dict }}
{{- $metadata := include "tutti.metadata" (list . "") | fromYaml -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "tutti.metadata" (list . "-metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  # A replica that is not ready has the most to tell.
  publishNotReadyAddresses: true
  selector:
    {{- include "tutti.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.healthPort }}, targetPort: health}
{{- with $values.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (deepCopy $metadata) (dict "labels" (.labels | default dict)) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "tutti.selector" $ | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ .interval | default "30s" }}
      {{- if and (eq (toString $.Values.mode) "extender") $.Values.extender.tls.enabled }}
      {{- $name := printf "%s-extender" $.Values.name }}
      {{- $authority := dict "secret" (dict "name" ($.Values.extender.tls.secretName | default $name) "key" "ca.crt") }}
      scheme: https
      tlsConfig:
        {{- .tlsConfig | default (dict "ca" $authority "serverName" $name) | toYaml | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
{{- with $values.rules }}
{{- if .enabled }}
{{- $own := . }}
{{- $group := first ($.Files.Get "monitoring/alerts.yaml" | fromYaml).groups }}
{{- $unknown := .disabled | default list }}
{{- $rules := list }}
{{- range $group.rules }}
  {{- if has .alert $unknown }}
    {{- $unknown = without $unknown .alert }}
  {{- else }}
    {{- $_ := set .annotations "runbook_url" (printf "%s#%s" ($own.runbookUrl | default "docs/operations.md") (lower .alert)) }}
    {{- $rules = append $rules . }}
  {{- end }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "monitoring.rules.disabled: there is no alert %s" (first .)) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (deepCopy $metadata) (dict "labels" (.labels | default dict)) | toYaml | nindent 2 }}
spec:
  groups:
    {{- list (set $group "rules" $rules) | toYaml | nindent 4 }}
{{- end }}
{{- end }}
{{- with $values.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (include "tutti.metadata" (list $ "-dashboard") | fromYaml) (dict "labels" (.labels | default dict)) | toYaml | nindent 2 }}
data:
  tutti.json: |
    {{- $.Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
