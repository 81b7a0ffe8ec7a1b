# Run with `promtool test rules alerts.test.yaml`. There is one sample a minute. Each case has an hour of
# blips and near misses, in which no alert may fire, and then the fault.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'muster_policies{instance="a"}', values: 2x10 stale}
      - {series: 'muster_policies{instance="b"}', values: 2x60 stale}
    promql_expr_test:
      - &quiet
        eval_time: 59m
        expr: &fired group by (alertname, cluster) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        exp_samples: []
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterGatewayGone"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_requests_total{outcome="allocated"}', values: 0+100x120}
      - {series: 'muster_gateway_requests_total{outcome="invalid"}', values: 0+4x120}
      - {series: 'muster_gateway_requests_total{outcome="unavailable"}', values: 0+2x59 120+20x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterAllocationsFailing"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_requests_total{outcome="full"}', values: 0x20 1x38 1+20x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterOutOfServers"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_longest_wait_seconds{instance="a"}', values: 0x9 55+60x4 25x44 45x50 5 45x8}
      - {series: 'muster_gateway_longest_wait_seconds{instance="b"}', values: 25x120}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterWaitsLong"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_request_duration_seconds_bucket{le="1.5"}', values: 0+100x59 6000+90x60}
      - {series: 'muster_gateway_request_duration_seconds_bucket{le="3"}', values: 0+100x120}
      - {series: 'muster_gateway_request_duration_seconds_bucket{le="+Inf"}', values: 0+100x120}
      - {series: 'muster_gateway_request_duration_seconds_count', values: 0+100x120}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterAllocationsSlow"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_requests_total{outcome="allocated"}', values: 0+1000x120}
      - {series: 'muster_gateway_first_choice_total', values: 0+1000x120}
      - {series: 'muster_gateway_shed_total{stage="unread"}', values: 0x20 500+5x38 690+30x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterShedding"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_requests_total{outcome="allocated"}', values: 0+100x120}
      - {series: 'muster_gateway_first_choice_total', values: 0+90x59 5400+50x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterFailingOver"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_cluster_up{cluster="eu", instance="a"}', values: 1x20 0 1x37 0x60}
      - {series: 'muster_gateway_cluster_up{cluster="eu", instance="b"}', values: 1x120}
      - {series: 'muster_gateway_cluster_up{cluster="us"}', values: 0x120}
      - {series: 'muster_gateway_cluster_drained{cluster="us"}', values: 1x120}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterClusterDown", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_cluster_drained{cluster="eu"}', values: 1x1500}
    promql_expr_test:
      - *quiet
      - eval_time: 25h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterClusterStillDrained", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_possible_leaks_total', values: 0x20 1x38 1+1x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterPossibleLeaks"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_releases_pending', values: 3x120}
      - {series: 'muster_gateway_releases_total{outcome="reclaimed"}', values: 0+1x59 60x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterReleasesStuck"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_policy_errors{instance="a"}', values: 0x20 1 0x37 1x60}
      - {series: 'muster_policy_errors{instance="b"}', values: 0x120}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterPolicyBroken"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_policy_source_ok{instance="a"}', values: 1x20 0 1x37 0x60}
      - {series: 'muster_policy_source_ok{instance="b"}', values: 1x120}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterPoliciesUnreadable"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_agent_allocator_active{cluster="eu", instance="a"}', values: 1x20 0x99}
      - {series: 'muster_agent_allocator_active{cluster="eu", instance="b"}', values: 0x21 1x37 0x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterNoAllocator", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_controller_active{cluster="eu", instance="a"}', values: 1x20 stale}
      - {series: 'muster_controller_active{cluster="eu", instance="b"}', values: 0x21 1x37 stale}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterNoController", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_controller_active{cluster="eu"}', values: 1x60 0x60}
      - {series: 'muster_controller_standing_down{cluster="eu"}', values: 0x60 1x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterStandingDown", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_agent_writes_total{cluster="eu", result="ok"}', values: 0+100x120}
      - {series: 'muster_agent_writes_total{cluster="eu", result="conflict"}', values: 0+100x120}
      - {series: 'muster_agent_writes_total{cluster="eu", result="refused"}', values: 0+2x59 120+40x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterWritesFailing", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_controller_queue_depth{cluster="eu"}', values: 5x20 900x9 5x28 900x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterControllerBehind", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_controller_errors_total{cluster="eu"}', values: 0x20 500x38 500+30x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterControllerErrors", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'agones_fleets_replicas_count{cluster="eu", namespace="games", name="arena", type="ready"}', values: 1x20 0 1x37 0x60}
      - {series: 'agones_fleets_replicas_count{cluster="eu", namespace="games", name="arena", type="desired"}', values: 5x120}
      - {series: 'agones_fleets_replicas_count{cluster="us", name="off", type="ready"}', values: 0x120}
      - {series: 'agones_fleets_replicas_count{cluster="us", name="off", type="desired"}', values: 0x120}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterFleetEmpty", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'agones_fleet_autoscalers_able_to_scale{cluster="eu", namespace="games", name="arena"}', values: 1x20 0 1x37 0x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterAutoscalerFailing", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'agones_fleet_autoscalers_desired_replicas_count{cluster="eu", namespace="games", name="arena"}', values: 2x59 10x60}
      - {series: 'agones_fleet_autoscalers_buffer_limits{cluster="eu", namespace="games", name="arena", type="max"}', values: 10x120}
      - {series: 'agones_fleet_autoscalers_limited{cluster="eu", namespace="games", name="arena"}', values: 1x120}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterAutoscalerAtMaximum", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_certificate_expiry_timestamp_seconds{cluster="eu", certificate="serving"}', values: 1213200x120}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterCertificateExpiring", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_certificate_expiry_timestamp_seconds{cluster="eu", certificate="serving"}', values: 9000000x59 90000x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterCertificateAboutToExpire", cluster="eu"}', value: 1}, {labels: '{alertname="MusterCertificateExpiring", cluster="eu"}', value: 1}]
  # A cluster that returns for a few minutes is one alert, which ends once it stays up.
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_cluster_up{cluster="eu"}', values: 0x9 1x4 0x9 1x30}
    promql_expr_test:
      - {eval_time: 14m, expr: &firing 'count(ALERTS{alertstate="firing"})', exp_samples: [{value: 1}]}
      - {eval_time: 17m, expr: *firing, exp_samples: [{value: 1}]}
      - {eval_time: 40m, expr: *firing, exp_samples: []}
  - interval: 1m
    input_series:
      - {series: 'agones_healthcheck_status{check="kubernetes-api", cluster="eu", instance="a"}', values: 1x120}
      - {series: 'agones_healthcheck_status{check="kubernetes-api", cluster="eu", instance="b"}', values: 1x2 0x57 1x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterAgentCannotAllocate", cluster="eu"}', value: 1}]
  # Callers' own mistakes are never critical, and broken policies are.
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_requests_total{outcome="allocated"}', values: 0+100x120}
      - {series: 'muster_gateway_policy_failures_total', values: 0x120}
      - {series: 'muster_gateway_requests_total{outcome="invalid"}', values: 0x59 100+100x60}
      - {series: 'muster_gateway_requests_total{outcome="no_policy"}', values: 0x59 100+100x60}
      - {series: 'muster_gateway_requests_total{outcome="denied"}', values: 0x59 100+100x60}
      - {series: 'muster_gateway_requests_total{outcome="rate_limited"}', values: 0x59 100+100x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterCallsRejected"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_requests_total{outcome="allocated"}', values: 0+100x120}
      - {series: 'muster_gateway_requests_total{outcome="no_policy"}', values: 0x99 20+20x20}
      - {series: 'muster_gateway_policy_failures_total', values: 0x99 20+20x20}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterAllocationsFailing"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_fleet_failing{cluster="eu", fleet="a", cause="crashing"}', values: 1x2 stale _x56 1x60}
      - {series: 'muster_gateway_fleet_failing{cluster="us", fleet="a"}', values: 1x120}
      - {series: 'muster_gateway_cluster_drained{cluster="us"}', values: 1x120}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterFleetFailing", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_policy_target_empty{cluster="eu", policy="a/b"}', values: 1x9 0x49 1x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterTargetNamespaceEmpty", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_certificate_expiry_timestamp_seconds{cluster="eu", policy="a/b", certificate="server_ca"}', values: 1213200x120}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterCertificateExpiring", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_cluster_handshake_ok{cluster="eu"}', values: 0x5 1x53 0x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterHandshakeFailing", cluster="eu"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_gateway_unstored_cas', values: 1x5 0x53 1x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterRegionCaNotStored"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_refused_connections_total{reason="untrusted"}', values: 0x9 3x49 4+1x60}
      - {series: 'muster_refused_connections_total{reason="other"}', values: 0+9x120}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterClientsRefused"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'muster_callers_file_ok', values: 0x5 1x53 0x60}
    promql_expr_test:
      - *quiet
      - eval_time: 2h
        expr: *fired
        exp_samples: [{labels: '{alertname="MusterCallersUnreadable"}', value: 1}]
