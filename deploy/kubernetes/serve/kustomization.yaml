# The API and the pages. List it under `components`, beside the base. See docs/how-to/deploy.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [statefulset.yaml, service.yaml]
