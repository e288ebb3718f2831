# The image is a placeholder for your own, as `operator-sdk` builds it from a role with ../templates.
apiVersion: apps/v1
kind: Deployment
metadata: {name: nginx-operator, namespace: nginx-system}
spec:
  selector:
    matchLabels: {app: nginx-operator}
  template:
    metadata:
      labels: {app: nginx-operator}
    spec:
      serviceAccountName: nginx-operator
      securityContext: {runAsNonRoot: true}
      containers:
        - name: manager
          image: registry.example.com/web/nginx-operator:0.1.0
          env:
            - name: WATCH_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          resources:
            requests: {cpu: 10m, memory: 256Mi}
            limits: {memory: 768Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
