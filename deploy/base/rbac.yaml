apiVersion: v1
kind: ServiceAccount
metadata:
  name: cfn-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cfn-manager-role
rules:
  - apiGroups: [cloudformation.contrib.fluxcd.io]
    resources: [cloudformationstacks]
    verbs: [get, list, watch, patch]
  - apiGroups: [cloudformation.contrib.fluxcd.io]
    resources: [cloudformationstacks/status]
    verbs: [patch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [buckets, gitrepositories, ocirepositories]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cfn-manager-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cfn-manager-role}
subjects:
  - {kind: ServiceAccount, name: cfn-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cfn-leader-election-role
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cfn-leader-election-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cfn-leader-election-role}
subjects:
  - {kind: ServiceAccount, name: cfn-controller}
---
# Bound nowhere. Bind it in each namespace whose objects use secretKeyRef, configMapKeyRef or
# writeOutputsTo.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cfn-values-role
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, create, update]
