{{/*
Takes (list $ CRDS). Those that are absent or this release's own, so never Agones'. Helm 4 would overwrite those from a crds/ folder.
An uninstall leaves them, since deleting one deletes every object of its kind.
*/}}
{{- define "muster.crds" -}}
{{- $root := first . }}
{{- /* Both charts have the policies' definition. Where nothing shows which came first, it is the gateway's. */}}
{{- $yields := and (include "muster.isOnlyRendered" $root) (ne (include "muster.component" $root) "gateway") }}
{{- range $text := last . | replace "\r\n" "\n" | splitList "---\n" | compact }}
{{- $crd := fromYaml $text }}
{{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd.metadata.name }}
{{- $marks := dig "metadata" "annotations" (dict) $found }}
{{- $owner := printf "%s/%s" (get $marks "meta.helm.sh/release-namespace") (get $marks "meta.helm.sh/release-name") }}
{{- $isOwn := or (not $found) (eq $owner (printf "%s/%s" $root.Release.Namespace $root.Release.Name)) }}
{{- if and $root.Values.installCrds $isOwn (not (and $yields (eq $crd.spec.group "multicluster.agones.dev"))) }}
{{- $_ := set $crd.metadata "annotations" (include "muster.kept" . | fromJson) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
