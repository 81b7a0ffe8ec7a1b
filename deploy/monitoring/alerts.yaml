# Needs Prometheus 2.42 or later. docs/alerts.md has a runbook entry for each alert.
groups:
  - name: muster-gateway
    rules:
      - alert: MusterGatewayGone
        expr: group(last_over_time(muster_policies[6h])) unless group(muster_policies)
        for: 5m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No gateway can be scraped."
          runbook: docs/alerts.md#mustergatewaygone
      - alert: MusterAllocationsFailing
        expr: |
          sum(rate(muster_gateway_requests_total{outcome!~"allocated|full|invalid|no_policy|denied|rate_limited"}[5m])
              or rate(muster_gateway_policy_failures_total[5m]))
            / sum(rate(muster_gateway_requests_total{outcome!~"invalid|no_policy|denied|rate_limited"}[5m])
              or rate(muster_gateway_policy_failures_total[5m])) > 0.05
          and sum(increase(muster_gateway_requests_total{outcome!~"allocated|full|invalid|no_policy|denied|rate_limited"}[5m])
              or increase(muster_gateway_policy_failures_total[5m])) >= 5
        for: 5m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of allocation requests fail."
          runbook: docs/alerts.md#musterallocationsfailing
      - alert: MusterCallsRejected
        expr: |
          sum(rate(muster_gateway_requests_total{outcome=~"invalid|no_policy|denied|rate_limited"}[10m]))
            / sum(rate(muster_gateway_requests_total[10m])) > 0.05
          and sum(increase(muster_gateway_requests_total{outcome=~"invalid|no_policy|denied|rate_limited"}[10m])) >= 50
        for: 30m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of allocation requests are rejected for what they ask or who sent them."
          runbook: docs/alerts.md#mustercallsrejected
      - alert: MusterShedding
        expr: |
          sum(rate(muster_gateway_shed_total[2m])) / sum(rate(muster_gateway_requests_total{outcome!~"invalid|no_policy|denied|rate_limited"}[2m])) > 0.01
          and sum(increase(muster_gateway_shed_total[2m])) >= 5
        for: 3m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of allocation requests are refused because the clusters are busy."
          runbook: docs/alerts.md#mustershedding
      - alert: MusterOutOfServers
        expr: |
          sum(rate(muster_gateway_requests_total{outcome="full"}[5m]))
            / sum(rate(muster_gateway_requests_total{outcome!~"invalid|no_policy|denied|rate_limited"}[5m])) > 0.05
          and sum(increase(muster_gateway_requests_total{outcome="full"}[5m])) >= 5
        for: 5m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of allocation requests find no server."
          runbook: docs/alerts.md#musteroutofservers
      - alert: MusterWaitsLong
        expr: max(max_over_time(muster_gateway_longest_wait_seconds[2m])) > 30
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls wait up to {{ $value | humanizeDuration }} for a server."
          runbook: docs/alerts.md#musterwaitslong
      - alert: MusterAllocationsSlow
        expr: |
          histogram_quantile(0.99, sum by (le) (rate(muster_gateway_request_duration_seconds_bucket[5m]))) > 1.5
          and sum(increase(muster_gateway_request_duration_seconds_count[5m])) >= 100
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The slowest 1% of allocations take over {{ $value | humanizeDuration }}."
          runbook: docs/alerts.md#musterallocationsslow
      - alert: MusterFailingOver
        expr: |
          sum(rate(muster_gateway_first_choice_total[10m]))
            / sum(rate(muster_gateway_requests_total{outcome="allocated"}[10m])) < 0.8
          and sum(increase(muster_gateway_requests_total{outcome="allocated"}[10m])) >= 50
        for: 30m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of allocations come from their first choice of cluster."
          runbook: docs/alerts.md#musterfailingover
      - alert: MusterClusterDown
        expr: |
          min by (cluster) (muster_gateway_cluster_up) == 0
          unless on (cluster) muster_gateway_cluster_drained == 1
        for: 5m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A gateway cannot use cluster {{ $labels.cluster }}."
          runbook: docs/alerts.md#musterclusterdown
      - alert: MusterFleetFailing
        expr: |
          max by (cluster, namespace, fleet) (muster_gateway_fleet_failing) == 1
          unless on (cluster) muster_gateway_cluster_drained == 1
        for: 5m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The servers of Fleet {{ $labels.namespace }}/{{ $labels.fleet }} in {{ $labels.cluster }} do not start."
          runbook: docs/alerts.md#musterfleetfailing
      - alert: MusterTargetNamespaceEmpty
        expr: |
          max by (cluster, policy) (muster_gateway_policy_target_empty) == 1
          unless on (cluster) muster_gateway_cluster_drained == 1
        for: 15m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Policy {{ $labels.policy }} leads to a namespace of {{ $labels.cluster }} that has no Fleet or server."
          runbook: docs/alerts.md#mustertargetnamespaceempty
      - alert: MusterClusterStillDrained
        expr: max by (cluster) (muster_gateway_cluster_drained) == 1
        for: 24h
        keep_firing_for: 10m
        labels: {severity: info}
        annotations:
          summary: "Cluster {{ $labels.cluster }} has been drained for a day."
          runbook: docs/alerts.md#musterclusterstilldrained
      - alert: MusterPossibleLeaks
        expr: sum(increase(muster_gateway_possible_leaks_total[1h])) > 5
        for: 5m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "About {{ $value | humanize }} servers may have been left Allocated with no players in the last hour."
          runbook: docs/alerts.md#musterpossibleleaks
      - alert: MusterReleasesStuck
        expr: |
          sum(muster_gateway_releases_pending) > 0
          unless sum(increase(muster_gateway_releases_total[10m])) > 0
        for: 15m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} abandoned attempts cannot be settled."
          runbook: docs/alerts.md#musterreleasesstuck
      - alert: MusterPolicyBroken
        expr: max(muster_policy_errors) > 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} policies are skipped because they are broken."
          runbook: docs/alerts.md#musterpolicybroken
      - alert: MusterPoliciesUnreadable
        expr: min(muster_policy_source_ok) == 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A gateway cannot read its policies."
          runbook: docs/alerts.md#musterpoliciesunreadable
      - alert: MusterCallersUnreadable
        expr: min by (job, cluster) (muster_callers_file_ok) == 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} {{ $labels.cluster }} cannot use its callers file."
          runbook: docs/alerts.md#mustercallersunreadable
  - name: muster-agent
    rules:
      - alert: MusterNoAllocator
        expr: |
          group by (cluster) (last_over_time(muster_agent_allocator_active[6h]))
          unless on (cluster) muster_agent_allocator_active == 1
        for: 5m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No agent holds the allocator's Lease in {{ $labels.cluster }}."
          runbook: docs/alerts.md#musternoallocator
      - alert: MusterNoController
        expr: |
          group by (cluster) (last_over_time(muster_controller_active[6h]))
          unless on (cluster) muster_controller_active == 1
          unless on (cluster) muster_controller_standing_down == 1
        for: 5m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No controller is running in {{ $labels.cluster }}."
          runbook: docs/alerts.md#musternocontroller
      - alert: MusterStandingDown
        expr: group by (cluster) (muster_controller_standing_down == 1)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Agones' controller is in charge of {{ $labels.cluster }}, and Muster's stands down."
          runbook: docs/alerts.md#musterstandingdown
      - alert: MusterWritesFailing
        expr: |
          sum by (cluster) (rate(muster_agent_writes_total{result!~"ok|conflict"}[5m]))
            / sum by (cluster) (rate(muster_agent_writes_total[5m])) > 0.05
          and sum by (cluster) (increase(muster_agent_writes_total{result!~"ok|conflict"}[5m])) >= 5
        for: 5m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the allocator's writes fail in {{ $labels.cluster }}."
          runbook: docs/alerts.md#musterwritesfailing
      - alert: MusterAgentCannotAllocate
        expr: min by (cluster) (agones_healthcheck_status{check="kubernetes-api", cluster!=""}) == 1
        for: 5m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No agent replica in {{ $labels.cluster }} can allocate."
          runbook: docs/alerts.md#musteragentcannotallocate
      - alert: MusterControllerBehind
        expr: max by (cluster) (muster_controller_queue_depth) > 100
        for: 15m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects wait for the controller in {{ $labels.cluster }}."
          runbook: docs/alerts.md#mustercontrollerbehind
      - alert: MusterControllerErrors
        expr: sum by (cluster) (rate(muster_controller_errors_total[5m])) > 0.1
        for: 15m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The controller keeps failing in {{ $labels.cluster }}."
          runbook: docs/alerts.md#mustercontrollererrors
      - alert: MusterFleetEmpty
        expr: |
          max by (cluster, namespace, name) (agones_fleets_replicas_count{type="ready"}) == 0
          and max by (cluster, namespace, name) (agones_fleets_replicas_count{type="desired"}) > 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Fleet {{ $labels.namespace }}/{{ $labels.name }} in {{ $labels.cluster }} has no Ready server."
          runbook: docs/alerts.md#musterfleetempty
      - alert: MusterAutoscalerFailing
        expr: max by (cluster, namespace, name) (agones_fleet_autoscalers_able_to_scale) == 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "FleetAutoscaler {{ $labels.namespace }}/{{ $labels.name }} in {{ $labels.cluster }} cannot scale."
          runbook: docs/alerts.md#musterautoscalerfailing
      - alert: MusterAutoscalerAtMaximum
        expr: |
          max by (cluster, namespace, name) (agones_fleet_autoscalers_desired_replicas_count)
            >= max by (cluster, namespace, name) (agones_fleet_autoscalers_buffer_limits{type="max"})
          and on (cluster, namespace, name) agones_fleet_autoscalers_limited == 1
        for: 15m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "FleetAutoscaler {{ $labels.namespace }}/{{ $labels.name }} in {{ $labels.cluster }} is held at its maximum."
          runbook: docs/alerts.md#musterautoscaleratmaximum
  - name: muster-certificates
    rules:
      - alert: MusterCertificateExpiring
        expr: |
          min by (job, cluster, certificate, subject, policy) (
            muster_certificate_expiry_timestamp_seconds or muster_gateway_certificate_expiry_timestamp_seconds
          ) - time() < 14 * 86400
        for: 15m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Certificate {{ $labels.certificate }} {{ $labels.subject }}{{ $labels.policy }} of {{ $labels.job }} {{ $labels.cluster }} has under 14 days left."
          runbook: docs/alerts.md#mustercertificateexpiring
      - alert: MusterCertificateAboutToExpire
        expr: |
          min by (job, cluster, certificate, subject, policy) (
            muster_certificate_expiry_timestamp_seconds or muster_gateway_certificate_expiry_timestamp_seconds
          ) - time() < 2 * 86400
        for: 15m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Certificate {{ $labels.certificate }} {{ $labels.subject }}{{ $labels.policy }} of {{ $labels.job }} {{ $labels.cluster }} has under 2 days left."
          runbook: docs/alerts.md#mustercertificateabouttoexpire
      - alert: MusterHandshakeFailing
        expr: min by (cluster) (muster_gateway_cluster_handshake_ok) == 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.cluster }} will be lost at its next reconnection."
          runbook: docs/alerts.md#musterhandshakefailing
      - alert: MusterRegionCaNotStored
        expr: max(muster_gateway_unstored_cas) > 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A region with a new CA will be lost when the gateways restart."
          runbook: docs/alerts.md#musterregioncanotstored
      - alert: MusterClientsRefused
        expr: sum by (job, cluster, reason) (increase(muster_refused_connections_total{reason=~"untrusted|expired"}[5m])) > 0
        for: 15m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} {{ $labels.cluster }} keeps refusing {{ $labels.reason }} client certificates."
          runbook: docs/alerts.md#musterclientsrefused
