apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec:
      nodeSelector: {{ .Values.nodeSelector | default dict | toJson }}
      containers: [{name: app, image: "demo:{{ .Chart.Version }}"}]
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData: {dsn: {{ .Values.dsn | default "none" | quote }}, random: {{ randAlphaNum 12 | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-hook
  annotations: {helm.sh/hook: "pre-install"}
{{- if .Values.claim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], volumeName: data, resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: data, annotations: {helm.sh/resource-policy: keep}}
spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}
{{- end }}
{{- if .Values.seed }}
---
apiVersion: v1
kind: Secret
metadata: {name: seed, annotations: {helm.sh/hook: "pre-install"}}
stringData: {seed: {{ .Values.seed | quote }}}
{{- end }}
{{- if .Values.migrate }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: "pre-upgrade"}
spec:
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {pool: none}
      containers: [{name: migrate, image: demo}]
{{- end }}
