{{- if and .Values.enabled (eq (toString .Values.mode) "extender") }}
apiVersion: v1
kind: Service
metadata:
  {{- include "tutti.metadata" (list . "-extender") | nindent 2 }}
spec:
  {{- with .Values.extender.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    {{- include "tutti.selector" . | nindent 4 }}
  ports:
    - {name: extender, port: {{ .Values.healthPort }}, targetPort: health}
{{- if and .Values.extender.tls.enabled (not .Values.extender.tls.secretName) }}
{{- $namespace := include "tutti.namespace" . }}
{{- $name := printf "%s-extender" .Values.name }}
{{- $secrets := dict }}
{{- range $suffix := list "" "-client" }}
  {{- $_ := set $secrets $suffix (lookup "v1" "Secret" $namespace (print $name $suffix)).data }}
{{- end }}
{{- /* kube-scheduler has a copy, so an upgrade keeps them. The authority's key is not kept, so it signs nothing else. */}}
{{- if not (and (get $secrets "") (get $secrets "-client")) }}
  {{- $authority := genCA $name 3650 }}
  {{- $server := genSignedCert $name nil (list $name (printf "%s.%s.svc" $name $namespace)) 3650 $authority }}
  {{- $client := genSignedCert (first .Values.extender.tls.clientNames) nil nil 3650 $authority }}
  {{- range $suffix, $own := dict "" $server "-client" $client }}
    {{- $_ := set $secrets $suffix (dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key)) }}
  {{- end }}
{{- end }}
{{- range $suffix, $data := $secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "tutti.metadata" (list $ (print "-extender" $suffix)) | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
