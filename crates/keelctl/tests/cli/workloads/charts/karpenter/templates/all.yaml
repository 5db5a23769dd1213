apiVersion: apps/v1
kind: Deployment
metadata:
  name: karpenter
  labels: {app.kubernetes.io/name: karpenter, app.kubernetes.io/version: {{ .Chart.Version }}}
spec:
  selector: {matchLabels: {app: karpenter}}
  template:
    metadata: {labels: {app: karpenter}}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.name }}
      containers:
        - name: controller
          image: "karpenter:{{ .Chart.Version }}"
          env:
            - {name: CLUSTER_NAME, value: {{ required "it needs a cluster" .Values.settings.clusterName }}}
            - {name: CLUSTER_ENDPOINT, value: {{ .Values.settings.clusterEndpoint | quote }}}
            - {name: INTERRUPTION_QUEUE, value: {{ .Values.settings.interruptionQueue | default "" | quote }}}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Values.serviceAccount.name }}
  annotations: {{ .Values.serviceAccount.annotations | default dict | toJson }}
{{- end }}
