# Create the namespace and the two secrets first: docs/deploying.md has the commands.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fairlane
resources: [gateway.yaml, services.yaml, redis.yaml]
images:
  - {name: fairlane, newName: registry.example.com/fairlane, newTag: 0.1.0}
configMapGenerator:
  - name: fairlane-policy
    files: [fairlane.yaml]
    options: {disableNameSuffixHash: true} # replicas reload a changed policy, so it needs no rollout
