# A base: name your image and replace fusion.toml in an overlay. See docs/how-to/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, service.yaml, disruption-budget.yaml]
labels:
  - pairs:
      app.kubernetes.io/name: stream-fusion
    includeSelectors: true
configMapGenerator:
  - name: stream-fusion
    files: [fusion.toml]
