{{- if and (include "tutti.schedules" .) .Values.webhook.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "tutti.metadata" (list . "-webhook") | nindent 2 }}
spec:
  selector:
    {{- include "tutti.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: {{ .Values.webhook.port }}, targetPort: webhook}
---
# Tutti fills it in. An upgrade keeps that, since the chart sets none of those fields.
apiVersion: v1
kind: Secret
metadata:
  {{- include "tutti.metadata" (list . "-webhook") | nindent 2 }}
---
# Tutti fills it in, and has no right to create it, so it can't come back after an uninstall.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "tutti.clusterMetadata" (list . "") | nindent 2 }}
{{- end }}
