{{- range $shard := prepend .Values.shards "" }}
{{- $name := list $.Release.Name $shard | compact | join "-" }}
{{- with $.Values }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    control-plane: controller
spec:
  replicas: {{ .replicas }}
  selector:
    matchLabels:
      app: {{ quote $name }}
  template:
    metadata:
      labels:
        app: {{ quote $name }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      serviceAccountName: {{ quote $.Release.Name }}
      terminationGracePeriodSeconds: 600
      imagePullSecrets: {{ toJson .imagePullSecrets }}
      nodeSelector: {{ toJson .nodeSelector }}
      tolerations: {{ toJson .tolerations }}
      affinity: {{ toJson .affinity }}
      securityContext:
        # So that the token of an IAM role for the service account can be read.
        fsGroup: 1337
      containers:
        - name: manager
          image: "{{ required "set image.repository" .image.repository }}:{{ .image.tag | default $.Chart.AppVersion }}"
          args:
            - --enable-leader-election
            - --watch-all-namespaces={{ .watchAllNamespaces }}
            - --no-cross-namespace-refs={{ .noCrossNamespaceRefs }}
            - --allow-adoption={{ .allowAdoption }}
            {{- if $shard }}
            - {{ printf "--watch-label-selector=sharding.fluxcd.io/key=%v" $shard | quote }}
            {{- else if .shards }}
            - --watch-label-selector=!sharding.fluxcd.io/key
            {{- end }}
            {{- $flags := dict "aws-region" .region "template-bucket" .templateBucket "events-addr" .eventsAddr }}
            {{- $_ := set $flags "allowed-regions" (join "," .allowedRegions) }}
            {{- $_ := set $flags "allowed-roles" (join "," .allowedRoles) }}
            {{- range $flag, $value := $flags }}
            {{- if $value }}
            - {{ printf "--%s=%s" $flag $value | quote }}
            {{- end }}
            {{- end }}
            {{- range $key, $value := .stackTags }}
            - {{ printf "--stack-tags=%s=%v" $key $value | quote }}
            {{- end }}
            {{- range .extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: RUNTIME_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- range .env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http-prom, containerPort: 8080}
            - {name: healthz, containerPort: 9440}
          readinessProbe:
            httpGet: {path: /readyz, port: healthz}
          livenessProbe:
            httpGet: {path: /healthz, port: healthz}
          resources: {{ toJson .resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: temp, mountPath: /tmp}
      volumes:
        - {name: temp, emptyDir: {}}
{{- end }}
{{- end }}
