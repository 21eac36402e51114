# All that `tutti events` needs. Bind it to a user in the namespace where the steps run.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tutti-events
rules:
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
