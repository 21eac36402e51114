{{- if include "tutti.schedules" . }}
{{- $webhookPort := .Values.webhook.targetPort | default 10250 }}
{{- if and .Values.webhook.enabled (eq (int .Values.healthPort) (int $webhookPort)) }}
{{- fail "healthPort and webhook.targetPort must differ" }}
{{- end }}
{{- $isExtender := eq (toString .Values.mode) "extender" }}
{{- $hasTls := and $isExtender .Values.extender.tls.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tutti.metadata" (list . "") | nindent 2 }}
  {{- if include "tutti.seesCluster" . }}
  annotations:
    scheduling.tutti.dev/adopted-kinds: {{ include "tutti.servedKinds" . | quote }}
  {{- end }}
data:
  config.yaml: |
    {{- include "tutti.config" . | nindent 4 }}
---
# Tutti fills it in, and makes it again if it is deleted.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "tutti.metadata" (list . "") | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tutti.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "tutti.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "tutti.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/config" (include "tutti.config" . | sha256sum) }}
        {{- merge $checksum .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ .Values.name | quote }}
      priorityClassName: {{ .Values.priorityClassName | default .Values.name | quote }}
      # The sleep below, and up to 20 s to finish the gangs that are being bound.
      terminationGracePeriodSeconds: 40
      enableServiceLinks: false
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels:
                    {{- include "tutti.selector" . | nindent 20 }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: tutti
          image: {{ include "tutti.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - {{ ternary "extender" "run" $isExtender }}
            - --config=/etc/tutti/config.yaml
            - --name={{ .Values.name }}
            - --namespace={{ include "tutti.namespace" . }}
            - --leader-elect
            - --listen=:{{ .Values.healthPort }}
            {{- if eq (toString .Values.logFormat) "json" }}
            - --log-format=json
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook-listen=:{{ $webhookPort }}
            - --webhook-service={{ .Values.name }}-webhook:{{ .Values.webhook.port }}
            {{- end }}
            {{- if $isExtender }}
            - --advertise=$(POD_IP)
            {{- end }}
            {{- if $hasTls }}
            - --tls-cert=/etc/tutti-tls/tls.crt
            - --tls-key=/etc/tutti-tls/tls.key
            - --client-ca=/etc/tutti-tls/ca.crt
            {{- range .Values.extender.tls.clientNames }}
            - {{ printf "--client-name=%s" . | quote }}
            {{- end }}
            {{- end }}
          {{- if or .Values.logLevel $isExtender }}
          env:
            {{- with .Values.logLevel }}
            - {name: RUST_LOG, value: {{ quote . }}}
            {{- end }}
            {{- if $isExtender }}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- end }}
          {{- end }}
          ports:
            - {name: health, containerPort: {{ .Values.healthPort }}}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: {{ $webhookPort }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: health{{ if $hasTls }}, scheme: HTTPS{{ end }}}
            timeoutSeconds: 5
            failureThreshold: 6
          # Patient, since all replicas list again at once after the API server restarts, and the webhook needs one.
          readinessProbe:
            httpGet: {path: /readyz, port: health{{ if $hasTls }}, scheme: HTTPS{{ end }}}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 12
          {{- if or .Values.webhook.enabled $isExtender }}
          # Lets the Service drop the pod before it stops answering.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/tutti, readOnly: true}
            {{- if $hasTls }}
            - {name: tls, mountPath: /etc/tutti-tls, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ .Values.name | quote }}}
        {{- if $hasTls }}
        - name: tls
          secret: {secretName: {{ .Values.extender.tls.secretName | default (printf "%s-extender" .Values.name) | quote }}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tutti.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tutti.selector" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "tutti.clusterMetadata" (list . "") | nindent 2 }}
value: 1000000000
description: For Tutti's own pods.
{{- end }}
{{- end }}
