# The names are the archived controller's, so this can be applied over its installation.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flux-system
resources:
  - crd.yaml
  - rbac.yaml
  - deployment.yaml
