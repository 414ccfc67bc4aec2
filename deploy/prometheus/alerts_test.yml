# For `promtool test rules`. Each alert must fire for the instance `bad`, and not for `good`.
rule_files:
  - alerts.yml
tests:
  - interval: 1m
    input_series:
      - series: up{job="sandboxd",instance="bad"}
        values: 0x60
      - series: up{job="sandboxd",instance="good"}
        values: 1x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdDown
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: critical}
            exp_annotations:
              summary: The daemon does not answer scrapes.
  - interval: 1m
    input_series:
      - series: sandboxd_state{job="sandboxd",instance="bad",state="draining"}
        values: 1x60
      - series: sandboxd_state{job="sandboxd",instance="good",state="draining"}
        values: 1x20 0x40
      - series: sandboxd_state{job="sandboxd",instance="bad",state="serving"}
        values: 0x60
      - series: sandboxd_state{job="sandboxd",instance="good",state="serving"}
        values: 0x20 1x40
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdNotServing
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: warning, state: draining}
            exp_annotations:
              summary: The daemon has been starting, draining or stopping for half an hour.
  - interval: 1m
    input_series:
      - series: process_start_time_seconds{job="sandboxd",instance="bad"}
        values: 0+60x60
      - series: process_start_time_seconds{job="sandboxd",instance="good"}
        values: 0x30 1800x30
      - series: sandboxd_build_info{job="sandboxd",instance="bad",version="1"}
        values: 1x60
      - series: sandboxd_build_info{job="sandboxd",instance="good",version="1"}
        values: 1x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdRestarting
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: critical}
            exp_annotations:
              summary: The daemon keeps restarting.
  - interval: 1m
    input_series:
      - series: sandboxd_rpc_calls_total{job="sandboxd",instance="bad",backend="e2b",code="OK"}
        values: 0+90x60
      - series: sandboxd_rpc_calls_total{job="sandboxd",instance="good",backend="e2b",code="OK"}
        values: 0+90x60
      - series: sandboxd_rpc_calls_total{job="sandboxd",instance="bad",backend="e2b",code="UNAVAILABLE",reason="SANDBOX_UNREACHABLE"}
        values: 0+10x60
      - series: sandboxd_rpc_calls_total{job="sandboxd",instance="good",backend="e2b",code="UNAVAILABLE",reason="SANDBOX_UNREACHABLE"}
        values: 0+1x60
      - series: sandboxd_rpc_calls_total{job="sandboxd",instance="bad",backend="e2b",code="UNAVAILABLE",reason="DRAINING"}
        values: 0x60
      - series: sandboxd_rpc_calls_total{job="sandboxd",instance="good",backend="e2b",code="UNAVAILABLE",reason="DRAINING"}
        values: 0+90x60
      - series: sandboxd_rpc_calls_total{job="sandboxd",instance="bad",backend="e2b",code="NOT_FOUND",reason="FILE_NOT_FOUND"}
        values: 0x60
      - series: sandboxd_rpc_calls_total{job="sandboxd",instance="good",backend="e2b",code="NOT_FOUND",reason="FILE_NOT_FOUND"}
        values: 0+90x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdCallsFailing
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: critical, backend: e2b}
            exp_annotations:
              summary: Over 5% of calls fail through no fault of the caller.
  - interval: 1m
    input_series:
      - series: sandboxd_backend_available{job="sandboxd",instance="bad",backend="docker"}
        values: 0x60
      - series: sandboxd_backend_available{job="sandboxd",instance="good",backend="docker"}
        values: 1x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdBackendUnavailable
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: warning, backend: docker}
            exp_annotations:
              summary: A backend that is switched on fails its probe.
  - interval: 1m
    input_series:
      - series: sandboxd_backend_operations_total{job="sandboxd",instance="bad",backend="e2b",operation="create",code="OK"}
        values: 0+7x60
      - series: sandboxd_backend_operations_total{job="sandboxd",instance="good",backend="e2b",operation="create",code="OK"}
        values: 0+9x60
      - series: sandboxd_backend_operations_total{job="sandboxd",instance="bad",backend="e2b",operation="create",code="RESOURCE_EXHAUSTED"}
        values: 0+3x60
      - series: sandboxd_backend_operations_total{job="sandboxd",instance="good",backend="e2b",operation="create",code="RESOURCE_EXHAUSTED"}
        values: 0+1x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdCreatesFailing
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: critical, backend: e2b}
            exp_annotations:
              summary: A backend fails over 20% of its creates.
  - interval: 1m
    input_series:
      - series: sandboxd_backend_operation_duration_seconds_bucket{job="sandboxd",instance="bad",backend="e2b",operation="create",le="30"}
        values: 0+5x60
      - series: sandboxd_backend_operation_duration_seconds_bucket{job="sandboxd",instance="good",backend="e2b",operation="create",le="30"}
        values: 0+19x60
      - series: sandboxd_backend_operation_duration_seconds_bucket{job="sandboxd",instance="bad",backend="e2b",operation="create",le="60"}
        values: 0+20x60
      - series: sandboxd_backend_operation_duration_seconds_bucket{job="sandboxd",instance="good",backend="e2b",operation="create",le="60"}
        values: 0+20x60
      - series: sandboxd_backend_operation_duration_seconds_bucket{job="sandboxd",instance="bad",backend="e2b",operation="create",le="+Inf"}
        values: 0+20x60
      - series: sandboxd_backend_operation_duration_seconds_bucket{job="sandboxd",instance="good",backend="e2b",operation="create",le="+Inf"}
        values: 0+20x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdCreatesSlow
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: warning, backend: e2b}
            exp_annotations:
              summary: A tenth of a backend's creates take over 30 seconds.
  - interval: 1m
    input_series:
      - series: sandboxd_sandbox_ends_total{job="sandboxd",instance="bad",backend="linux",reason="lost"}
        values: 0+1x60
      - series: sandboxd_sandbox_ends_total{job="sandboxd",instance="good",backend="linux",reason="lost"}
        values: 0x50 1x10
      - series: sandboxd_sandbox_ends_total{job="sandboxd",instance="bad",backend="linux",reason="deleted"}
        values: 0+9x60
      - series: sandboxd_sandbox_ends_total{job="sandboxd",instance="good",backend="linux",reason="deleted"}
        values: 0+9x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdSandboxesDying
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: warning, backend: linux, reason: lost}
            exp_annotations:
              summary: Sandboxes end although nobody ended them.
  - interval: 1m
    input_series:
      - series: sandboxd_sandboxes{job="sandboxd",instance="bad",backend="e2b",state="stuck"}
        values: 1x60
      - series: sandboxd_sandboxes{job="sandboxd",instance="good",backend="e2b",state="stuck"}
        values: 1x5 0x55
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdSandboxesStuck
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: warning, backend: e2b, state: stuck}
            exp_annotations:
              summary: A backend cannot destroy some sandboxes.
  - interval: 1m
    input_series:
      - series: sandboxd_sandboxes{job="sandboxd",instance="bad",backend="linux",state="running"}
        values: 60x60
      - series: sandboxd_sandboxes{job="sandboxd",instance="good",backend="linux",state="running"}
        values: 60x60
      - series: sandboxd_sandboxes{job="sandboxd",instance="bad",backend="e2b",state="creating"}
        values: 35x60
      - series: sandboxd_sandboxes{job="sandboxd",instance="good",backend="e2b",state="creating"}
        values: 20x60
      - series: sandboxd_rpc_open_calls{job="sandboxd",instance="bad"}
        values: 80x60
      - series: sandboxd_rpc_open_calls{job="sandboxd",instance="good"}
        values: 60x60
      - series: sandboxd_limit{job="sandboxd",instance="bad",limit="sandboxes"}
        values: 100x60
      - series: sandboxd_limit{job="sandboxd",instance="good",limit="sandboxes"}
        values: 100x60
      - series: sandboxd_limit{job="sandboxd",instance="bad",limit="pending_creates"}
        values: 36x60
      - series: sandboxd_limit{job="sandboxd",instance="good",limit="pending_creates"}
        values: 36x60
      - series: sandboxd_limit{job="sandboxd",instance="bad",limit="calls"}
        values: 100x60
      - series: sandboxd_limit{job="sandboxd",instance="good",limit="calls"}
        values: 100x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdNearLimit
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: warning, limit: sandboxes}
            exp_annotations:
              summary: The daemon is close to one of its limits.
          - exp_labels: {job: sandboxd, instance: bad, severity: warning, limit: pending_creates}
            exp_annotations:
              summary: The daemon is close to one of its limits.
          - exp_labels: {job: sandboxd, instance: bad, severity: warning, limit: calls}
            exp_annotations:
              summary: The daemon is close to one of its limits.
  - interval: 1m
    input_series:
      - series: sandboxd_warm_sandboxes{job="sandboxd",instance="bad",template="py"}
        values: 0x60
      - series: sandboxd_warm_sandboxes{job="sandboxd",instance="good",template="py"}
        values: 0x50 1 0x9
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdWarmPoolEmpty
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: warning, template: py}
            exp_annotations:
              summary: A template's pool stays empty.
  - interval: 1m
    input_series:
      - series: sandboxd_approvals_total{job="sandboxd",instance="bad",state="expired"}
        values: 0x50 1x10
      - series: sandboxd_approvals_total{job="sandboxd",instance="good",state="expired"}
        values: 1x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdApprovalsExpiring
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: warning, state: expired}
            exp_annotations:
              summary: Nobody answered an approval in time.
  - interval: 1m
    input_series:
      - series: sandboxd_refusals_total{job="sandboxd",instance="bad",action="egress.connect"}
        values: 0+120x60
      - series: sandboxd_refusals_total{job="sandboxd",instance="good",action="egress.connect"}
        values: 0+30x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdManyRefusals
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: warning, action: egress.connect}
            exp_annotations:
              summary: More than one action a second is refused.
  - interval: 1m
    input_series:
      - series: sandboxd_audit_failures_total{job="sandboxd",instance="bad"}
        values: 0x57 1x3
      - series: sandboxd_audit_failures_total{job="sandboxd",instance="good"}
        values: 4x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdAuditFailing
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: critical}
            exp_annotations:
              summary: Audit records cannot be written.
  - interval: 1m
    input_series:
      - series: sandboxd_state_free_bytes{job="sandboxd",instance="bad"}
        values: 9x60
      - series: sandboxd_state_free_bytes{job="sandboxd",instance="good"}
        values: 11x60
      - series: sandboxd_state_capacity_bytes{job="sandboxd",instance="bad"}
        values: 100x60
      - series: sandboxd_state_capacity_bytes{job="sandboxd",instance="good"}
        values: 100x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdStateDiskLow
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: critical}
            exp_annotations:
              summary: Less than 10% of the state folder's disk is free.
  - interval: 1m
    input_series:
      - series: process_open_fds{job="sandboxd",instance="bad"}
        values: 81x60
      - series: process_open_fds{job="sandboxd",instance="good"}
        values: 79x60
      - series: process_max_fds{job="sandboxd",instance="bad"}
        values: 100x60
      - series: process_max_fds{job="sandboxd",instance="good"}
        values: 100x60
      - series: sandboxd_build_info{job="sandboxd",instance="bad",version="1"}
        values: 1x60
      - series: sandboxd_build_info{job="sandboxd",instance="good",version="1"}
        values: 1x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdDescriptorsLow
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: warning}
            exp_annotations:
              summary: The daemon uses over 80% of its descriptors.
  - interval: 1m
    input_series:
      - series: sandboxd_event_loop_delay_seconds_sum{job="sandboxd",instance="bad"}
        values: 0+20x60
      - series: sandboxd_event_loop_delay_seconds_sum{job="sandboxd",instance="good"}
        values: 0+1x60
      - series: sandboxd_event_loop_delay_seconds_count{job="sandboxd",instance="bad"}
        values: 0+200x60
      - series: sandboxd_event_loop_delay_seconds_count{job="sandboxd",instance="good"}
        values: 0+200x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdEventLoopSlow
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: warning}
            exp_annotations:
              summary: Every call waits over 50 ms for the daemon's event loop.
  - interval: 1m
    input_series:
      - series: sandboxd_actions_total{job="sandboxd",instance="bad",action="config.reload",outcome="failed"}
        values: 0x50 1x10
      - series: sandboxd_actions_total{job="sandboxd",instance="good",action="config.reload",outcome="failed"}
        values: 1x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdReloadFailed
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: warning, action: config.reload, outcome: failed}
            exp_annotations:
              summary: A reload was refused, and the old settings still hold.
  - interval: 1m
    input_series:
      - series: sandboxd_actions_total{job="sandboxd",instance="bad",action="backup.create.result",outcome="failed"}
        values: 0x50 1x10
      - series: sandboxd_actions_total{job="sandboxd",instance="good",action="backup.create.result",outcome="failed"}
        values: 1x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdBackupFailed
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: warning, action: backup.create.result, outcome: failed}
            exp_annotations:
              summary: A backup failed.
  - interval: 1m
    input_series:
      - series: sandboxd_trace_spans_total{job="sandboxd",instance="bad",outcome="dropped"}
        values: 0+5x60
      - series: sandboxd_trace_spans_total{job="sandboxd",instance="good",outcome="dropped"}
        values: 5x60
      - series: sandboxd_trace_spans_total{job="sandboxd",instance="bad",outcome="exported"}
        values: 0x60
      - series: sandboxd_trace_spans_total{job="sandboxd",instance="good",outcome="exported"}
        values: 0+5x60
    alert_rule_test:
      - eval_time: 1h
        alertname: SandboxdSpansLost
        exp_alerts:
          - exp_labels: {job: sandboxd, instance: bad, severity: info}
            exp_annotations:
              summary: Spans do not reach the collector.
