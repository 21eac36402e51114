{{- /*
Not in crds/: Helm 4 applies that folder over the CRDs of a real Kueue or Volcano, and no Helm reads it when an upgrade
turns a subchart on. Hooks are not part of the release, so no upgrade, rollback or uninstall touches them.
*/}}
{{- if and (include "tutti.schedules" .) .Values.crds.install (include "tutti.seesCluster" .) }}
{{- range .Files.Get "crds.yaml" | splitList "\n---\n" | rest }}
{{- $crd := fromYaml . }}
{{- if not (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/hook" "pre-install,pre-upgrade") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
