image:
  # Required. Build it from deploy/Dockerfile.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
imagePullSecrets: []

# Of each shard. One leads, and the others stand by.
replicas: 1
# A Deployment for each name, which takes the objects labelled sharding.fluxcd.io/key=NAME. The main
# one then takes those with no such label.
shards: []

# The region of objects that name none. By default, the pod's AWS_REGION.
region: ""
# For templates over 51,200 bytes. {region} stands for the stack's region.
templateBucket: ""
# Tags for all stacks. No value may hold a comma.
stackTags: {}

# What objects may name. Globs are allowed, and a role may be written NAMESPACE=ARN.
allowedRegions: []
allowedRoles: []
allowAdoption: false
noCrossNamespaceRefs: false
# If false, the controller can see nothing outside the release's namespace.
watchAllNamespaces: true
# The namespaces whose objects may use secretKeyRef, configMapKeyRef and writeOutputsTo.
valueNamespaces: []

# Empty sends events to Kubernetes only.
eventsAddr: http://notification-controller.flux-system.svc.cluster.local./
extraArgs: []
env: []

serviceAccount:
  # Such as eks.amazonaws.com/role-arn.
  annotations: {}

resources:
  requests: {cpu: 100m, memory: 64Mi}
  limits: {memory: 512Mi}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
