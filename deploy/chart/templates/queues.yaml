{{- /*
Helm refuses a release that has an object of a kind which is not served yet. So while the chart is creating a kind's
CRD, that kind's objects are hooks, marked as this release's. The next upgrade adopts them as ordinary objects.
*/}}
{{- if include "tutti.schedules" . }}
{{- $mark := "scheduling.tutti.dev/made-by-hook" }}
{{- $seesCluster := include "tutti.seesCluster" . }}
{{- $previous := lookup "v1" "ConfigMap" (include "tutti.namespace" .) .Values.name }}
{{- $adopted := dig "metadata" "annotations" "scheduling.tutti.dev/adopted-kinds" "" $previous | splitList "," }}
{{- range $map, $type := include "tutti.kinds" . | fromYaml }}
{{- $objects := include "tutti.objects" (list $ $map) | fromYaml }}
{{- $isServed := $.Capabilities.APIVersions.Has (printf "%s/%s" $type.apiVersion $type.kind) }}

{{- range $object := $objects }}
{{- /* A namespace that a parent chart makes is deleted with the release, and takes its objects along. */}}
{{- $outlivesRelease := true }}
{{- $namespace := $object.metadata.namespace | default $.Release.Namespace }}
{{- if and $seesCluster (ne $namespace $.Release.Namespace) }}
{{- $found := lookup "v1" "Namespace" "" $namespace }}
{{- if and (not $found) $.Chart.IsRoot }}
{{- fail (printf "%s.%s: the namespace %s doesn't exist. Create it first." $map $object.metadata.name $namespace) }}
{{- end }}
{{- $outlivesRelease = and $found (not (include "tutti.owns" (list $ $found))) }}
{{- end }}
{{- if and $seesCluster (not $isServed) $.Values.crds.install }}
{{- if $outlivesRelease }}
---
{{ include "tutti.deletion" (list $object "post-delete") }}
{{- end }}
{{- $notes := dict $mark (toJson $object | sha256sum) "helm.sh/hook" "post-install,post-upgrade,post-rollback"
      "meta.helm.sh/release-name" $.Release.Name "meta.helm.sh/release-namespace" $.Release.Namespace }}
{{- $labels := dict "app.kubernetes.io/managed-by" "Helm" }}
{{- $object = merge (dict "metadata" (dict "annotations" $notes "labels" $labels)) $object }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}

{{- /*
The adopting upgrade doesn't know of objects that have left the values. Without server-side apply (Helm 3), it misses
changes too, so there a changed object is deleted and made again. Nor does it remove the mark, so the ConfigMap says
which kinds have been adopted.
*/}}
{{- if and $seesCluster $isServed $.Release.IsUpgrade (not (has $type.kind $adopted)) }}
{{- range $found := (lookup $type.apiVersion $type.kind "" "").items }}
{{- $checksum := dig "metadata" "annotations" $mark "" $found }}
{{- if and $checksum (include "tutti.owns" (list $ $found)) }}
{{- $wanted := get $objects (printf "%s/%s" ($found.metadata.namespace | default "") $found.metadata.name) }}
{{- $isApplied := false }}
{{- range $found.metadata.managedFields }}
{{- $isApplied = or $isApplied (and (eq .operation "Apply") (not .subresource)) }}
{{- end }}
{{- if or (not $wanted) (and (not $isApplied) (ne $checksum (toJson $wanted | sha256sum))) }}
{{- if and $wanted (eq $type.kind "HeroPolicy") (dig "status" "plan" "" $found) }}
{{- fail (printf "heroPolicies.%s: this upgrade would make it again, and so end its plan. Upgrade once without changing it." $found.metadata.name) }}
{{- end }}
---
{{ include "tutti.deletion" (list $found "pre-upgrade") }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
