apiVersion: apps/v1
kind: Deployment
metadata:
  name: cfn-controller
  labels:
    control-plane: controller
spec:
  replicas: 1
  selector:
    matchLabels:
      app: cfn-controller
  template:
    metadata:
      labels:
        app: cfn-controller
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      serviceAccountName: cfn-controller
      terminationGracePeriodSeconds: 600
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        # So that the token of an IAM role for the service account can be read.
        fsGroup: 1337
      containers:
        - name: manager
          image: keelctl
          args:
            - --enable-leader-election
            - --events-addr=http://notification-controller.flux-system.svc.cluster.local./
          env:
            - name: RUNTIME_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - {name: http-prom, containerPort: 8080}
            - {name: healthz, containerPort: 9440}
          readinessProbe:
            httpGet: {path: /readyz, port: healthz}
          livenessProbe:
            httpGet: {path: /healthz, port: healthz}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 512Mi}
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
