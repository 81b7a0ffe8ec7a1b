{{- $full := ne .Values.mode "allocator" }}
{{- $api := and $full .Values.api.enabled }}
{{- $roles := list "allocator" (ternary "controller" "" $full) (ternary "api" "" $api) | compact | join "," }}
{{- $cluster := required "set clusterName to the region's name, such as eu-west" .Values.clusterName }}
{{- $arguments := list "agent" (print "--cluster-name=" $cluster) (print "--roles=" $roles) "--advertise-ip=$(POD_IP)" }}
{{- with .Values.gateway }}
{{- $arguments = append $arguments (print "--gateway=" .) }}
{{- end }}
{{- $link := .Values.link | default dict }}
{{- /* Variables, which an older image ignores where it would refuse a flag. */}}
{{- $variables := list (dict "name" "MUSTER_ADVERTISE_CA" "value" "/etc/muster/tls/ca.crt") }}
{{- if and $link.to (not $link.enabled) }}
{{- fail "link.to needs link.enabled=true" }}
{{- else if $link.to }}
{{- $arguments = append $arguments (print "--link-to=" (join "," $link.to)) }}
{{- else if $link.enabled }}
{{- /* `muster join --link` writes that ConfigMap. */}}
{{- $entry := dict "name" (print (include "muster.name" .) "-link") "key" "MUSTER_LINK_TO" "optional" true }}
{{- $variables = append $variables (dict "name" "MUSTER_LINK_TO" "valueFrom" (dict "configMapKeyRef" $entry)) }}
{{- end }}
{{- with (.Values.ping | default dict).addresses }}
{{- $arguments = append $arguments (print "--ping-address=" (join "," .)) }}
{{- end }}
{{- with include "muster.ping.followed" . }}
{{- $arguments = append $arguments (print "--ping-service=" .) }}
{{- end }}
{{- if $full }}
{{- if not (or (include "muster.isOnlyRendered" .) (semverCompare ">=1.33.0-0" .Capabilities.KubeVersion.Version)) }}
{{- fail "the controller needs Kubernetes 1.33 or later; beside Agones, use mode=allocator" }}
{{- end }}
{{- $games := .Values.games }}
{{- with .Values.image.architectures }}
{{- $variables = append $variables (dict "name" "MUSTER_SIDECAR_ARCHITECTURES" "value" (join "," .)) }}
{{- end }}
{{- with .Values.image.pullSecrets }}
{{- $names := list }}
{{- range . }}{{ $names = append $names .name }}{{ end }}
{{- $variables = append $variables (dict "name" "MUSTER_SIDECAR_PULL_SECRET" "value" (join "," $names)) }}
{{- end }}
{{- $lists := include "muster.agent.maxListCapacity" . }}
{{- range $name, $range := $games.portRanges }}
{{- $arguments = append $arguments (printf "--port-range=%s=%s" $name $range) }}
{{- end }}
{{- range $part := list "requests" "limits" }}
{{- $amounts := list }}
{{- range $name, $amount := index $games.sidecar $part }}
{{- $amounts = append $amounts (printf "%s=%v" $name $amount) }}
{{- end }}
{{- $arguments = append $arguments (printf "--sidecar-%s=%s" $part (join "," $amounts)) }}
{{- end }}
{{- $arguments = concat $arguments (compact (list
  (print "--sidecar-image=" ($games.sidecar.image | default (include "muster.image" .)))
  (print "--sidecar-health-port=" $games.sidecar.healthPort)
  (ternary "--await-takeover" "" (eq .Values.mode "migrate"))
  (ternary "--cloud-product=gke-autopilot" "" (eq (include "muster.agent.cloudProduct" .) "gke-autopilot"))
  (ternary "" (print "--max-list-capacity=" $lists) (eq $lists "1000"))
  (ternary "--sidecar-always-pull" "" (eq .Values.image.pullPolicy "Always"))
  (ternary "" "--hide-token-from-all=false" $games.hideTokenFromAll))) }}
{{- end }}
{{- $ports := list }}
{{- if $api }}
{{- $port := .Values.api.port | default 10250 | int }}
{{- $arguments = append $arguments (print "--api-listen=:" $port) }}
{{- $ports = list (dict "name" "api" "containerPort" $port) }}
{{- end }}
{{- /* `muster join --print` gives that ConfigMap. */}}
{{- $gateways := dict "configMap" (dict "name" (print (include "muster.name" .) "-gateways") "optional" true) }}
{{ include "muster.deployment" (list . $arguments $ports (list $gateways) $variables) }}
