apiVersion: v1
kind: Namespace
metadata:
  name: nginx-system
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: nginx-operator, namespace: nginx-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nginx-operator, namespace: nginx-system}
rules:
  - apiGroups: [web.example.com]
    resources: [nginxes, nginxes/status, nginxes/finalizers]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nginx-operator, namespace: nginx-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nginx-operator}
subjects:
  - {kind: ServiceAccount, name: nginx-operator, namespace: nginx-system}
