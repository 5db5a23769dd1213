apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .Values.serviceAccount.name }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: balancer}}
  template:
    metadata: {labels: {app: balancer}}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.name }}
      containers:
        - name: controller
          image: balancer
          args: ["{{ required "it needs a cluster" .Values.clusterName }}", "{{ .Values.vpcId }}"]
