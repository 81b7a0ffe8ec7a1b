# For an Argo CD that knows the three clusters by these names, and a repository that holds this folder as gitops/.
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: muster
  namespace: argocd
spec:
  goTemplate: true
  generators:
    - list:
        elements:
          - {site: hub, chart: muster-gateway}
          - {site: eu-west, chart: muster-agent}
          - {site: us-east, chart: muster-agent}
  template:
    metadata:
      name: "muster-{{ .site }}"
    spec:
      project: default
      destination: {name: "{{ .site }}", namespace: muster}
      sources:
        - repoURL: registry.example.com/charts
          chart: "{{ .chart }}"
          targetRevision: 0.1.0
          helm:
            releaseName: "{{ .chart }}"
            valueFiles: ["$files/gitops/{{ .site }}/values.yaml", "$files/gitops/{{ .site }}/trust.yaml"]
        - repoURL: https://git.example.com/platform.git
          targetRevision: main
          ref: files
        # The site's policies, Fleets and encrypted Secrets.
        - repoURL: https://git.example.com/platform.git
          targetRevision: main
          path: "gitops/{{ .site }}"
          directory: {recurse: true, include: "manifests/*"}
      syncPolicy:
        automated: {prune: true, selfHeal: true}
        syncOptions: [CreateNamespace=true]
        # The agent's webhooks refuse a Fleet until its Pods are ready.
        retry: {limit: 5}
