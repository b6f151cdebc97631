# Prometheus alert rules for Lakeward. They assume that its scrape job is named lakeward.
groups:
  - name: lakeward
    rules:
      - alert: LakewardDown
        expr: up{job="lakeward"} == 0 or absent(up{job="lakeward"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Prometheus cannot read Lakeward's metrics. Check the server, and whether its token has expired.

      - alert: LakewardCriticalIncident
        expr: lakeward_open_incidents{severity="critical"} > 0
        labels: { severity: critical }
        annotations:
          summary: "Critical incidents that are open: {{ $value }}. Open the Incidents page."

      - alert: LakewardTableIncident
        expr: lakeward_table_open_incidents > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.table }} has had an open incident for an hour. Repair or acknowledge it."

      - alert: LakewardDamagedTable
        expr: lakeward_damaged_tables > 0
        labels: { severity: critical }
        annotations:
          summary: "Tables with missing or damaged files: {{ $value }}. Open the Fleet page."

      - alert: LakewardTableUnreadable
        expr: lakeward_table_unreadable == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.table }} cannot be read. Its page gives the cause."

      - alert: LakewardSourceDown
        expr: lakeward_source_problems > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A catalog or a folder cannot be listed. The Sources page gives the cause.

      - alert: LakewardWatcherBehind
        expr: lakeward_watcher_lag_seconds > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The ledger may lack the commits of the last {{ $value | humanizeDuration }}.

      - alert: LakewardJobOutcomeUnknown
        expr: delta(lakeward_jobs{state="unknown"}[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: A job's commit may or may not have landed. Open the Jobs page.

      - alert: LakewardPolicyFailed
        expr: lakeward_policy_last_run_failed == 1 and lakeward_policy_enabled == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The last run of the policy {{ $labels.policy }} failed. Its page gives the cause.

      - alert: LakewardSaturated
        expr: lakeward_pool_waiting > 0 or increase(lakeward_pool_refused_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: For 15 minutes, {{ $labels.pool }} have had to wait. Raise serve.memory, or add cores.

      - alert: LakewardNoticesUndelivered
        expr: lakeward_undelivered_notices > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: A webhook has not accepted its notices for 30 minutes. The Alerts page gives the cause.
