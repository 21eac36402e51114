{{/* The workloads that are switched on, by API group. Tutti suspends and resumes `gangs`, and only reads `others`. */}}
{{- define "tutti.workloadKinds" -}}
{{- $known := dict
  "batch/job" (list "gangs" "batch" "jobs")
  "batch/cronjob" (list "others" "batch" "cronjobs")
  "deployment" (list "others" "apps" "deployments")
  "statefulset" (list "others" "apps" "statefulsets")
  "jobset.x-k8s.io/jobset" (list "gangs" "jobset.x-k8s.io" "jobsets")
  "trainer.kubeflow.org/trainjob" (list "gangs" "trainer.kubeflow.org" "trainjobs")
  "leaderworkerset.x-k8s.io/leaderworkerset" (list "others" "leaderworkerset.x-k8s.io" "leaderworkersets")
  "ray.io/raycluster" (list "gangs" "ray.io" "rayclusters")
  "ray.io/rayjob" (list "gangs" "ray.io" "rayjobs")
  "kubeflow.org/pytorchjob" (list "gangs" "kubeflow.org" "pytorchjobs")
  "kubeflow.org/tfjob" (list "gangs" "kubeflow.org" "tfjobs")
  "kubeflow.org/xgboostjob" (list "gangs" "kubeflow.org" "xgboostjobs")
  "kubeflow.org/paddlejob" (list "gangs" "kubeflow.org" "paddlejobs")
  "kubeflow.org/jaxjob" (list "gangs" "kubeflow.org" "jaxjobs")
  "kubeflow.org/mpijob" (list "gangs" "kubeflow.org" "mpijobs")
  "sparkoperator.k8s.io/sparkapplication" (list "gangs" "sparkoperator.k8s.io" "sparkapplications")
  "batch.volcano.sh/job" (list "gangs" "batch.volcano.sh" "jobs")
  "workload.codeflare.dev/appwrapper" (list "gangs" "workload.codeflare.dev" "appwrappers")
  "scheduling.k8s.io/workload" (list "others" "scheduling.k8s.io" "workloads")
}}
{{- $listed := dig "integrations" "frameworks" (keys $known) (include "tutti.config" . | fromYaml) }}
{{- $kinds := dict "gangs" dict "others" dict }}
{{- range $name, $row := $known }}
  {{- if or (has $name $listed) (eq $name "batch/job") }}
    {{- $groups := get $kinds (first $row) }}
    {{- $_ := set $groups (index $row 1) (append (dig (index $row 1) list $groups) (last $row)) }}
  {{- end }}
{{- end }}
{{- toYaml $kinds }}
{{- end }}
