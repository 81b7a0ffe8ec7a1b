{{- $full := ne .Values.mode "allocator" }}

{{- define "muster.agent.reads" }}
- {apiGroups: [agones.dev], resources: [gameservers, fleets], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{{- if . }}
- {apiGroups: [agones.dev], resources: [gameserversets], verbs: [list, watch]}
- {apiGroups: [autoscaling.agones.dev], resources: [fleetautoscalers], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
# To see whether Agones' controller is running.
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [agones-controller-lock], verbs: [list]}
- {apiGroups: [apps], resources: [deployments], resourceNames: [agones-controller], verbs: [list]}
{{- end }}
{{- end }}

{{- define "muster.agent.writes" }}
- {apiGroups: [agones.dev], resources: [gameservers], verbs: [get, patch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- if . }}
- {apiGroups: [agones.dev], resources: [gameservers], verbs: [create, delete]}
- {apiGroups: [agones.dev], resources: [gameserversets], verbs: [create, patch, delete]}
- {apiGroups: [agones.dev], resources: [fleets, fleets/status, gameserversets/status], verbs: [patch]}
- {apiGroups: [autoscaling.agones.dev], resources: [fleetautoscalers/status], verbs: [patch]}
# To set blockOwnerDeletion.
- {apiGroups: [agones.dev], resources: [gameservers/finalizers, gameserversets/finalizers, fleets/finalizers], verbs: [update]}
- {apiGroups: [""], resources: [pods], verbs: [get, create, delete]}
- {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
# To keep a game's own pull secrets beside the SDK server's.
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
{{- end }}
{{- end }}

{{- define "muster.agent.leases" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [muster-{{ . }}-allocator, muster-{{ . }}-controller]
  verbs: [get, patch]
# Through this one, the allocator and the controller exchange demand.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [muster-{{ . }}-demand]
  verbs: [get, list, watch, patch]
{{- end }}

{{ include "muster.clusterRole" (list . (include "muster.agent.reads" $full | trim)) }}
{{ include "muster.role" (list . "-leases" .Release.Namespace (include "muster.agent.leases" .Values.clusterName | trim)) }}
{{- range .Values.gameNamespaces }}
{{ include "muster.role" (list $ "" . (include "muster.agent.writes" $full | trim)) }}
{{- end }}

{{- /* To read the public ping address, from just those Services. */}}
{{- $followed := dict }}
{{- range include "muster.ping.followed" . | splitList "," | compact }}
{{- $_ := set $followed (dir .) (append (get $followed (dir .) | default list) (base .)) }}
{{- end }}
{{- range $namespace, $names := $followed }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "services") "resourceNames" $names "verbs" (list "list" "watch") }}
{{ include "muster.role" (list $ "-ping" $namespace (toJson (list $rule))) }}
{{- end }}
