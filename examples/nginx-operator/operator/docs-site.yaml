apiVersion: web.example.com/v1alpha1
kind: Nginx
metadata: {name: docs, namespace: nginx-system}
spec:
  size: 1
