# Prometheus alerts for sandboxd. docs/observability.md says what each means, and what to do.
groups:
  - name: sandboxd
    rules:
      - alert: SandboxdDown
        expr: up{job=~".*sandboxd.*"} == 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: The daemon does not answer scrapes.
      - alert: SandboxdNotServing
        expr: sandboxd_state{state!="serving"} == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The daemon has been starting, draining or stopping for half an hour.
      - alert: SandboxdRestarting
        expr: |
          changes(process_start_time_seconds[30m]) > 3
          and on (job, instance) sandboxd_build_info
        labels:
          severity: critical
        annotations:
          summary: The daemon keeps restarting.
      - alert: SandboxdCallsFailing
        expr: |
          sum by (job, instance, backend) (rate(sandboxd_rpc_calls_total{
            code=~"INTERNAL|UNAVAILABLE|UNKNOWN|DATA_LOSS|DEADLINE_EXCEEDED", reason!~"DRAINING|SHUTTING_DOWN"
          }[5m]))
          / sum by (job, instance, backend) (rate(sandboxd_rpc_calls_total[5m])) > 0.05
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Over 5% of calls fail through no fault of the caller.
      - alert: SandboxdBackendUnavailable
        expr: sandboxd_backend_available == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A backend that is switched on fails its probe.
      - alert: SandboxdCreatesFailing
        expr: |
          sum by (job, instance, backend) (rate(sandboxd_backend_operations_total{
            operation="create", code!~"OK|INVALID_ARGUMENT|NOT_FOUND"
          }[10m]))
          / sum by (job, instance, backend) (
            rate(sandboxd_backend_operations_total{operation="create"}[10m])
          ) > 0.2
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: A backend fails over 20% of its creates.
      - alert: SandboxdCreatesSlow
        expr: |
          histogram_quantile(0.9, sum by (job, instance, backend, le) (
            rate(sandboxd_backend_operation_duration_seconds_bucket{operation="create"}[10m])
          )) > 30
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A tenth of a backend's creates take over 30 seconds.
      - alert: SandboxdSandboxesDying
        expr: |
          sum by (job, instance, backend, reason) (
            increase(sandboxd_sandbox_ends_total{reason!~"deleted|lease_expired"}[15m])
          ) > 3
        labels:
          severity: warning
        annotations:
          summary: Sandboxes end although nobody ended them.
      - alert: SandboxdSandboxesStuck
        expr: sandboxd_sandboxes{state="stuck"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A backend cannot destroy some sandboxes.
      - alert: SandboxdNearLimit
        expr: |
          sum by (job, instance) (sandboxd_sandboxes)
          / on (job, instance) group_right sandboxd_limit{limit="sandboxes"} > 0.9
          or
          max by (job, instance) (sandboxd_sandboxes{state="creating"})
          / on (job, instance) group_right sandboxd_limit{limit="pending_creates"} > 0.9
          or
          sandboxd_rpc_open_calls
          / on (job, instance) group_right sandboxd_limit{limit="calls"} > 0.7
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The daemon is close to one of its limits.
      - alert: SandboxdWarmPoolEmpty
        expr: max_over_time(sandboxd_warm_sandboxes[15m]) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A template's pool stays empty.
      - alert: SandboxdApprovalsExpiring
        expr: increase(sandboxd_approvals_total{state="expired"}[30m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Nobody answered an approval in time.
      - alert: SandboxdManyRefusals
        expr: sum by (job, instance, action) (rate(sandboxd_refusals_total[5m])) > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: More than one action a second is refused.
      - alert: SandboxdAuditFailing
        expr: increase(sandboxd_audit_failures_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: Audit records cannot be written.
      - alert: SandboxdStateDiskLow
        expr: sandboxd_state_free_bytes / sandboxd_state_capacity_bytes < 0.1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Less than 10% of the state folder's disk is free.
      - alert: SandboxdDescriptorsLow
        expr: |
          process_open_fds / process_max_fds > 0.8
          and on (job, instance) sandboxd_build_info
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The daemon uses over 80% of its descriptors.
      - alert: SandboxdEventLoopSlow
        expr: |
          rate(sandboxd_event_loop_delay_seconds_sum[5m])
          / rate(sandboxd_event_loop_delay_seconds_count[5m]) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Every call waits over 50 ms for the daemon's event loop.
      - alert: SandboxdReloadFailed
        expr: increase(sandboxd_actions_total{action="config.reload", outcome="failed"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: A reload was refused, and the old settings still hold.
      - alert: SandboxdBackupFailed
        expr: increase(sandboxd_actions_total{action="backup.create.result", outcome="failed"}[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: A backup failed.
      - alert: SandboxdSpansLost
        expr: sum by (job, instance) (rate(sandboxd_trace_spans_total{outcome!="exported"}[5m])) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: Spans do not reach the collector.
