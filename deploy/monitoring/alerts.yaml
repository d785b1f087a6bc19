# Prometheus rules for Shingle. One `job` is taken to be one deployment, with its shards and routers.
# `critical` is worth waking somebody for, and `warning` can wait for the morning.
groups:
  - name: shingle-serving
    rules:
      - alert: ShingleNoShards
        expr: |
          group by (job) (max_over_time(shingle_shard_stale[1d])) unless group by (job) (shingle_shard_stale)
          or absent_over_time(shingle_shard_stale[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No shard reports metrics.
          runbook: docs/operations/runbook.md#shinglenoshards

      - alert: ShingleProcessDown
        expr: |
          up == 0 and on (job, instance) max_over_time(shingle_ready[1d])
          or shingle_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down, or is not ready."
          runbook: docs/operations/runbook.md#shingleprocessdown

      - alert: ShingleRestarting
        expr: changes(process_start_time_seconds[30m]) >= 3 and on (job, instance) max_over_time(shingle_ready[30m])
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."
          runbook: docs/operations/runbook.md#shinglerestarting

      - alert: ShingleNoEnvoys
        expr: sum by (job) (shingle_envoys) == 0 and sum by (job) (max_over_time(shingle_envoys[1d])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Envoy is connected any more.
          runbook: docs/operations/runbook.md#shinglenoenvoys

      - alert: ShinglePartitionsUnheld
        expr: shingle_partitions{holders="none"} > 0 and on (job, instance) shingle_ready == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reaches no holder of {{ $value }} partitions."
          runbook: docs/operations/runbook.md#shinglepartitionsunheld

      # A deployment of one shard never has a second holder.
      - alert: ShinglePartitionsShortOfHolders
        expr: |
          max by (job) (
            shingle_partitions{holders="one"} and on (job, instance) sum by (job, instance) (shingle_shards) > 1
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have only one holder that answers."
          runbook: docs/operations/runbook.md#shinglepartitionsshortofholders

      - alert: ShingleShardStale
        expr: shingle_shard_stale == 1 or shingle_shard_lag > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not keep up with etcd."
          runbook: docs/operations/runbook.md#shingleshardstale

      - alert: ShingleServingStale
        expr: sum by (job) (shingle_router_stale and shingle_ready == 1) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Changes do not reach the Envoys of {{ $value }} processes.
          runbook: docs/operations/runbook.md#shingleservingstale

      - alert: ShingleProcessMissing
        expr: max by (job, kind) (shingle_missing) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} of kind {{ $labels.kind }} may be serving what was deleted, and no wait succeeds."
          runbook: docs/operations/runbook.md#shingleprocessmissing

      # Over a twentieth of at least 30 requests, so that one slow visit to a quiet deployment wakes nobody.
      - alert: ShingleColdRequestsSlow
        expr: |
          1 - sum by (job) (rate(shingle_cold_duration_seconds_bucket{outcome="served", le="0.5"}[5m]))
            / sum by (job) (rate(shingle_cold_duration_seconds_count{outcome="served"}[5m])) > 0.05
          and sum by (job) (increase(shingle_cold_duration_seconds_count{outcome="served"}[5m])) >= 30
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of cold requests take over half a second."
          runbook: docs/operations/runbook.md#shinglecoldrequestsslow

      - alert: ShingleShedding
        expr: sum by (job) (rate(shingle_shed_total[2m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanize }} cold requests a second are refused without an answer from a shard."
          runbook: docs/operations/runbook.md#shingleshedding

      # Envoys come to a new process before its first scrape, and increase() would miss what they rejected then.
      - alert: ShingleNACKs
        expr: |
          sum by (job, type) (
            shingle_nacks_total{type=~"cluster|host|secret"} unless shingle_nacks_total offset 15m
            or increase(shingle_nacks_total{type=~"cluster|host|secret"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: An Envoy has rejected a {{ $labels.type }}.
          runbook: docs/operations/runbook.md#shinglenacks

      - alert: ShingleListenerRejected
        expr: |
          sum by (job) (
            shingle_nacks_total{type=~"listener|scope|table"} unless shingle_nacks_total offset 15m
            or increase(shingle_nacks_total{type=~"listener|scope|table"}[15m])
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: An Envoy has rejected a listener or a route table.
          runbook: docs/operations/runbook.md#shinglelistenerrejected

      - alert: ShingleUnreadableRecords
        expr: increase(shingle_shard_unreadable_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has met a record that it cannot read."
          runbook: docs/operations/runbook.md#shingleunreadablerecords

      - alert: ShingleDiskNearlyFull
        expr: shingle_shard_disk_free_bytes < 2 * 2^30 and shingle_shard_disk_free_bytes < shingle_shard_disk_size_bytes / 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The disk of {{ $labels.instance }} is nearly full.
          runbook: docs/operations/runbook.md#shingledisknearlyfull

      - alert: ShingleCopyUnwritable
        expr: shingle_shard_unwritable == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The copy of {{ $labels.instance }} cannot be written.
          runbook: docs/operations/runbook.md#shinglecopyunwritable

      - alert: ShingleCopyDamaged
        expr: time() - (shingle_shard_damage_timestamp_seconds > 0) < 3600
        labels: {severity: warning}
        annotations:
          summary: The copy of {{ $labels.instance }} was found damaged.
          runbook: docs/operations/runbook.md#shinglecopydamaged

      - alert: ShingleResolverFailing
        expr: shingle_resolver_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The DNS resolver of {{ $labels.instance }} is failing.
          runbook: docs/operations/runbook.md#shingleresolverfailing

      - alert: ShingleUsageBehind
        expr: shingle_usage_lag_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot store traffic figures."
          runbook: docs/operations/runbook.md#shingleusagebehind

  - name: shingle-store
    rules:
      - alert: ShingleEtcdUnreachable
        expr: group by (job) (shingle_shard_stale) unless group by (job) (shingle_etcd_size_bytes or shingle_etcd_denied == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: etcd answers no shard.
          runbook: docs/operations/runbook.md#shingleetcdunreachable

      - alert: ShingleEtcdStatusDenied
        expr: group by (job) (shingle_etcd_denied == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: etcd will not tell Shingle its size.
          runbook: docs/operations/runbook.md#shingleetcdstatusdenied

      - alert: ShingleEtcdQuota
        expr: max by (job) (shingle_etcd_size_bytes / (shingle_etcd_quota_bytes > 0)) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: etcd is at {{ $value | humanizePercentage }} of its quota.
          runbook: docs/operations/runbook.md#shingleetcdquota

      - alert: ShingleEtcdFull
        expr: |
          group by (job) (shingle_etcd_full == 1 or shingle_etcd_size_bytes / (shingle_etcd_quota_bytes > 0) > 0.95)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: etcd is full, or within 5% of that.
          runbook: docs/operations/runbook.md#shingleetcdfull

      - alert: ShingleAPIErrors
        expr: |
          sum by (job) (rate(shingle_admin_call_duration_seconds_count{code=~"Internal|Unknown|Unavailable|DataLoss"}[5m]))
            / sum by (job) (rate(shingle_admin_call_duration_seconds_count[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of API calls fail through no fault of the caller."
          runbook: docs/operations/runbook.md#shingleapierrors

  - name: shingle-certificates
    rules:
      - alert: ShingleCertificateNearExpiry
        expr: sum by (job, source) (shingle_certificates{state="expiring"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.source }} certificates are near their end."
          runbook: docs/operations/runbook.md#shinglecertificatenearexpiry

      - alert: ShingleRenewalsFailing
        expr: |
          sum by (job) (shingle_certificates{source="managed", state="expiring"})
            / sum by (job) (shingle_certificates{source="managed", state=~"valid|expiring"}) > 0.1
          and sum by (job) (shingle_certificates{source="managed", state="expiring"}) >= 5
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of managed certificates are near their end."
          runbook: docs/operations/runbook.md#shinglerenewalsfailing

      # Those of customers who have left stay expired, so only a rise counts.
      - alert: ShingleCertificateExpired
        expr: |
          sum by (job) (shingle_certificates{state="expired"})
            - max_over_time(sum by (job) (shingle_certificates{state="expired"})[1h:5m] offset 2h) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} more certificates have expired."
          runbook: docs/operations/runbook.md#shinglecertificateexpired

      - alert: ShingleIssuingStopped
        expr: max by (job, reason) (shingle_issuing_stopped) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No certificate can be ordered ({{ $labels.reason }}).
          runbook: docs/operations/runbook.md#shingleissuingstopped

      - alert: ShingleCAStopped
        expr: max by (job, ca) (shingle_issuing_ca_stopped) == 1 unless on (job) shingle_issuing_stopped{reason="ca"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Orders are going to other CAs than {{ $labels.ca }}.
          runbook: docs/operations/runbook.md#shinglecastopped

      - alert: ShingleRevokedCertificateServed
        expr: sum by (job) (shingle_issuing_domains{state="revoked"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} revoked certificates have not been replaced."
          runbook: docs/operations/runbook.md#shinglerevokedcertificateserved

      - alert: ShingleOwnCertificateNearExpiry
        expr: (shingle_tls_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The certificate of {{ $labels.instance }} for mutual TLS has under a week left.
          runbook: docs/operations/runbook.md#shingleowncertificatenearexpiry

      # Envoy has a series for its certificate and one for its CA's.
      - alert: ShingleEnvoyCertificateNearExpiry
        expr: |
          min by (job, instance) (envoy_cluster_ssl_certificate_expiration_unix_time_seconds{envoy_cluster_name="shingle"})
            - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The certificate of the Envoy {{ $labels.instance }} for mutual TLS has under a week left.
          runbook: docs/operations/runbook.md#shingleenvoycertificatenearexpiry
