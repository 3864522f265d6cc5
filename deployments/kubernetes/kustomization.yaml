# One node, with a store of its own. It needs the secret weir-creds. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: weir
resources: [namespace.yaml, statefulset.yaml, services.yaml, networkpolicy.yaml]
labels:
  - pairs: {app.kubernetes.io/name: weir}
    includeSelectors: true
images:
  - {name: weir, newName: weir, newTag: local}
# Its name follows its content, so a change restarts the node.
configMapGenerator:
  - {name: weir-config, files: [weir.yaml]}
