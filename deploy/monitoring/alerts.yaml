# Needs Prometheus 2.42 or later. docs/alerts.md is made from the descriptions, whose links start from there.
# After changing a threshold, run `promtool test rules alerts.test.yaml`.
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
          description: >-
            No gateway is being scraped. Read the gateway's logs, since a bad certificate or flag stops it at start-up. If
            the status answers, the fault is in scraping.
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
          description: >-
            Valid requests end in errors, or are cancelled by their callers. The panel *Requests by outcome* names the
            [reason](api.md#statuses). Run `muster explain $ID --admin $ADMIN` for a failed request. If one cluster is the
            cause, run `muster drain $CLUSTER --reason "failing allocations" --context $GATEWAY --admin $ADMIN`.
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
          description: >-
            Callers send requests that are invalid, denied, above their rate, or that select no policy. `muster explain
            --admin $ADMIN` shows the latest decision. Tell the team that runs that caller. If `no_policy` is new for the
            same request, a policy was deleted or is broken.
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
          description: >-
            Every cluster that the requests may use is [busy](routing.md#busy-clusters), so more gateways or agents will not
            help. Undrain or add a cluster, let requests use more of them, or give the API servers and etcd more CPU and
            faster disks. Check that the matchmaker obeys `Retry-After`. If the status marks no cluster as busy, the
            requests have met a [limit](limits.md#load).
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
          description: >-
            Requests match no server. If the status shows Ready servers, `muster explain $ID --admin $ADMIN` tells why they
            did not match. A common cause is a selector for a build that is not rolled out. Otherwise scale up or undrain.
            Raise the threshold if your matchmaker expects many of its backfills to find nothing.
          runbook: docs/alerts.md#musteroutofservers
      - alert: MusterWaitsLong
        expr: max(max_over_time(muster_gateway_longest_wait_seconds[2m])) > 30
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls wait up to {{ $value | humanizeDuration }} for a server."
          description: >-
            Calls wait long for a server. The status shows which Fleets have been asked to grow for them. If none has, look
            for a selector that matches no Fleet, or an autoscaler that does not follow demand. Otherwise look for a Fleet
            at its maximum, or Pods that do not start, in `kubectl --context $REGION -n $NAMESPACE describe
            fleetautoscalers,pods`. Raise the threshold if your servers are slow to start.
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
          description: >-
            Allocations are slow, not counting waits for a server. The panel *Attempt time* names the slow cluster. A long
            round trip in the status points to the network, and a short one to that cluster's API server.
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
          description: >-
            Many allocations miss their first choice of cluster, so players may be far from their servers. In the panel
            *Failovers by reason*, `no_capacity` and `full` call for larger Fleets. Remove this alert if you fill one
            cluster and overflow to the next by design.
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
          description: >-
            A gateway replica cannot use a cluster, and sends its calls elsewhere. The status gives the cause and a fix. For
            a long repair, a drain ends the alert.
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
          description: >-
            A Fleet's servers do not start. The status gives the [cause](fleets.md#why-a-fleet-has-no-servers) and a fix.
            For more, run `kubectl --context $REGION -n $NAMESPACE get gameservers,pods`.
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
          description: >-
            A policy's `connectionInfo.namespace` has no Fleet or server. The status names the nearest namespace that has
            some. Correct the policy, or create the Fleet.
          runbook: docs/alerts.md#mustertargetnamespaceempty
      - alert: MusterClusterStillDrained
        expr: max by (cluster) (muster_gateway_cluster_drained) == 1
        for: 24h
        keep_firing_for: 10m
        labels: {severity: info}
        annotations:
          summary: "Cluster {{ $labels.cluster }} has been drained for a day."
          description: >-
            A drain has lasted a day. If the work is over, run `muster undrain $CLUSTER --context $GATEWAY --admin $ADMIN`.
            If the cluster is retired, delete its policies.
          runbook: docs/alerts.md#musterclusterstilldrained
      - alert: MusterPossibleLeaks
        expr: sum(increase(muster_gateway_possible_leaks_total[1h])) > 5
        for: 5m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "About {{ $value | humanize }} servers may have been left Allocated with no players in the last hour."
          description: >-
            Abandoned attempts [could not be taken back](guarantees.md#when-a-server-stays-allocated-for-nobody). The
            gateway logs each as `an abandoned attempt may have left a server allocated`. Look for servers with no players
            in `muster get -n $POLICIES --cluster $CLUSTER --state allocated`, and check that callers' deadlines are not too
            short.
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
          description: >-
            Releases wait for a cluster that cannot be reached, and each may hold a server. They settle when it returns.
            Avoid restarting gateways until then.
          runbook: docs/alerts.md#musterreleasesstuck
      - alert: MusterPolicyBroken
        expr: max(muster_policy_errors) > 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} policies are skipped because they are broken."
          description: >-
            A policy is skipped, so its cluster gets no requests. The status names the policy and its problem.
          runbook: docs/alerts.md#musterpolicybroken
      - alert: MusterPoliciesUnreadable
        expr: min(muster_policy_source_ok) == 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A gateway cannot read its policies."
          description: >-
            A gateway routes by its last good policies, and misses changes such as drains. Its log has the cause. Mend that
            before you restart it, since those policies are only in memory.
          runbook: docs/alerts.md#musterpoliciesunreadable
      - alert: MusterCallersUnreadable
        expr: min by (job, cluster) (muster_callers_file_ok) == 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} {{ $labels.cluster }} cannot use its callers file."
          description: >-
            A gateway or an agent goes by its last good `--callers` file. Its log has the cause. Mend the file before the
            process restarts, or it will not start.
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
          description: >-
            No scraped replica is the allocator. Check that the agent's Pods run, reach the API server and may write Leases.
            The status shows whether the cluster still serves. For a retired cluster, the alert ends after 6 hours.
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
          description: >-
            No scraped replica is the controller. Matches go on, but used servers are not replaced. Check the same things,
            and drain the cluster if the repair will take long.
          runbook: docs/alerts.md#musternocontroller
      - alert: MusterStandingDown
        expr: group by (cluster) (muster_controller_standing_down == 1)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Agones' controller is in charge of {{ $labels.cluster }}, and Muster's stands down."
          description: >-
            Agones' controller is running or is meant to, so Muster's does nothing. Muster's allocator goes on serving. That
            is expected before a [takeover](migrating.md#3-the-takeover). After one, an upgrade or a GitOps sync has brought
            Agones back: stop that, and take over again. If Agones' Pods cannot start, nobody replaces used servers until
            you do.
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
          description: >-
            The allocator's writes fail. In the panel *Allocator writes*, `refused` points to RBAC or an admission webhook,
            `throttled` to API Priority and Fairness, and `unreachable` or `unknown` to the API server. Drain the cluster
            while you mend it.
          runbook: docs/alerts.md#musterwritesfailing
      - alert: MusterAgentCannotAllocate
        expr: min by (cluster) (agones_healthcheck_status{check="kubernetes-api", cluster!=""}) == 1
        for: 5m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No agent replica in {{ $labels.cluster }} can allocate."
          description: >-
            Every allocator replica of the cluster has [a problem](guarantees.md#agents-that-cannot-allocate). The status
            names it, with a fix.
          runbook: docs/alerts.md#musteragentcannotallocate
      - alert: MusterControllerBehind
        expr: max by (cluster) (muster_controller_queue_depth) > 100
        for: 15m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects wait for the controller in {{ $labels.cluster }}."
          description: >-
            The controller has a long backlog, so servers start and stop late. A very large rollout can do this. Otherwise
            look for a slow API server, or an agent at its CPU limit.
          runbook: docs/alerts.md#mustercontrollerbehind
      - alert: MusterControllerErrors
        expr: sum by (cluster) (rate(muster_controller_errors_total[5m])) > 0.1
        for: 15m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The controller keeps failing in {{ $labels.cluster }}."
          description: >-
            The controller's steps keep failing. Its log names the objects and the errors. Check quotas, RBAC and admission
            webhooks.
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
          description: >-
            A Fleet that wants servers has none Ready. If all are Allocated, raise its replicas or its autoscaler's maximum.
            Otherwise `kubectl --context $REGION -n $NAMESPACE describe fleet $NAME` tells why servers do not start.
          runbook: docs/alerts.md#musterfleetempty
      - alert: MusterAutoscalerFailing
        expr: max by (cluster, namespace, name) (agones_fleet_autoscalers_able_to_scale) == 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "FleetAutoscaler {{ $labels.namespace }}/{{ $labels.name }} in {{ $labels.cluster }} cannot scale."
          description: >-
            The Fleet stays at its last size, so scale it by hand meanwhile. `kubectl --context $REGION -n $NAMESPACE
            describe fleetautoscaler $NAME` gives the cause.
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
          description: >-
            A Buffer autoscaler is held at `maxReplicas`, so its buffer is shrinking. Raise the maximum, or check that other
            clusters have room. If Allocated servers outnumber live matches, games are not shutting down.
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
          description: >-
            A certificate has under 14 days left. [Rotate it](tls.md#rotation), or lower the threshold if yours are
            short-lived. The label `certificate` says which it is. `serving` and `api` are the process's own, and
            `client_ca` is a caller's or its CA. `client` is the gateway's for a region, and `server` and `server_ca` are
            that region's.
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
          description: >-
            A certificate has expired, or has under 2 days left. Renew it now. If the alert stays, the log tells why the new
            files were refused.
          runbook: docs/alerts.md#mustercertificateabouttoexpire
      - alert: MusterHandshakeFailing
        expr: min by (cluster) (muster_gateway_cluster_handshake_ok) == 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.cluster }} will be lost at its next reconnection."
          description: >-
            The gateway's open connection to a cluster works, but a new one fails on a certificate. Restart neither the
            gateway nor the agent. As a rule the agent has a new CA that the gateway did not [follow](tls.md#a-regions-ca),
            so run [`muster join`](join.md) again, or put that CA in the policy's `serverCa`.
          runbook: docs/alerts.md#musterhandshakefailing
      - alert: MusterRegionCaNotStored
        expr: max(muster_gateway_unstored_cas) > 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A region with a new CA will be lost when the gateways restart."
          description: >-
            A gateway cannot write a region's [new CA](tls.md#a-regions-ca) to its ConfigMap. Its log has the cause. Don't
            restart it until that is mended.
          runbook: docs/alerts.md#musterregioncanotstored
      - alert: MusterClientsRefused
        expr: sum by (job, cluster, reason) (increase(muster_refused_connections_total{reason=~"untrusted|expired"}[5m])) > 0
        for: 15m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} {{ $labels.cluster }} keeps refusing {{ $labels.reason }} client certificates."
          description: >-
            A client's certificate is untrusted or has expired. The log line `refused a connection` has its address, subject
            and issuer. If the client is yours, renew its certificate or trust its issuer. If not, close the port to that
            address.
          runbook: docs/alerts.md#musterclientsrefused
