# For `promtool test rules`. Each alert is seen both quiet and firing. A sample is a minute.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  # One shard is enough, and a router is not one.
  - interval: 1m
    input_series:
      - {series: 'shingle_shard_stale{job="s", instance="a"}', values: 0x5 stale}
      - {series: 'shingle_shard_stale{job="s", instance="b"}', values: 0x10 stale}
      - {series: 'shingle_ready{job="s", instance="router"}', values: 1x20}
      - {series: 'shingle_shard_stale{job="sound", instance="a"}', values: 0x20}
    alert_rule_test:
      - {alertname: ShingleNoShards, eval_time: 10m}
      - alertname: ShingleNoShards
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: No shard reports metrics.
              runbook: docs/operations/runbook.md#shinglenoshards

  # Nothing has ever been scraped.
  - interval: 1m
    input_series:
      - {series: 'up{job="s", instance="a"}', values: 0x10}
    alert_rule_test:
      - {alertname: ShingleNoShards, eval_time: 1m}
      - alertname: ShingleNoShards
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No shard reports metrics.
              runbook: docs/operations/runbook.md#shinglenoshards

  # Targets that are not Shingle's do not count.
  - interval: 1m
    input_series:
      - {series: 'up{job="s", instance="a"}', values: 1 0x30}
      - {series: 'shingle_ready{job="s", instance="a"}', values: 1 stale}
      - {series: 'up{job="s", instance="b"}', values: 1x30}
      - {series: 'shingle_ready{job="s", instance="b"}', values: 0x30}
      - {series: 'up{job="s", instance="c"}', values: 1x30}
      - {series: 'shingle_ready{job="s", instance="c"}', values: 1x30}
      - {series: 'up{job="other", instance="a"}', values: 0x30}
    alert_rule_test:
      - {alertname: ShingleProcessDown, eval_time: 14m}
      - alertname: ShingleProcessDown
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, instance: a}
            exp_annotations:
              summary: a is down, or is not ready.
              runbook: docs/operations/runbook.md#shingleprocessdown
          - exp_labels: {severity: warning, job: s, instance: b}
            exp_annotations:
              summary: b is down, or is not ready.
              runbook: docs/operations/runbook.md#shingleprocessdown

  # Two restarts may be a rollout and its undoing.
  - interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="s", instance="a"}', values: 1 2 3 3 3 4 4}
      - {series: 'shingle_ready{job="s", instance="a"}', values: 0x6}
      - {series: 'process_start_time_seconds{job="other", instance="a"}', values: 1+1x6}
    alert_rule_test:
      - {alertname: ShingleRestarting, eval_time: 4m}
      - alertname: ShingleRestarting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, instance: a}
            exp_annotations:
              summary: a has restarted 3 times in 30 minutes.
              runbook: docs/operations/runbook.md#shinglerestarting

  # They may move, and a new deployment has none.
  - interval: 1m
    input_series:
      - {series: 'shingle_envoys{job="s", instance="a"}', values: 2 0x15}
      - {series: 'shingle_envoys{job="s", instance="b"}', values: 0 2x5 0x9}
      - {series: 'shingle_envoys{job="new", instance="a"}', values: 0x15}
    alert_rule_test:
      - {alertname: ShingleNoEnvoys, eval_time: 6m}
      - alertname: ShingleNoEnvoys
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: No Envoy is connected any more.
              runbook: docs/operations/runbook.md#shinglenoenvoys

  # A process that is starting reaches nobody yet.
  - interval: 1m
    input_series:
      - {series: 'shingle_partitions{job="s", instance="a", holders="none"}', values: 0x4 40x10}
      - {series: 'shingle_ready{job="s", instance="a"}', values: 1x15}
      - {series: 'shingle_partitions{job="s", instance="b", holders="none"}', values: 1024x15}
      - {series: 'shingle_ready{job="s", instance="b"}', values: 0x15}
    alert_rule_test:
      - {alertname: ShinglePartitionsUnheld, eval_time: 6m}
      - alertname: ShinglePartitionsUnheld
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: s, instance: a, holders: none}
            exp_annotations:
              summary: a reaches no holder of 40 partitions.
              runbook: docs/operations/runbook.md#shinglepartitionsunheld

  # A restart is over in time, and one shard alone is no fault.
  - interval: 1m
    input_series:
      - {series: 'shingle_partitions{job="s", instance="a", holders="one"}', values: 680x30}
      - {series: 'shingle_shards{job="s", instance="a", state="reachable"}', values: 2x30}
      - {series: 'shingle_shards{job="s", instance="a", state="unreachable"}', values: 1x30}
      - {series: 'shingle_partitions{job="alone", instance="a", holders="one"}', values: 1024x30}
      - {series: 'shingle_shards{job="alone", instance="a", state="reachable"}', values: 1x30}
    alert_rule_test:
      - {alertname: ShinglePartitionsShortOfHolders, eval_time: 10m}
      - alertname: ShinglePartitionsShortOfHolders
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: s}
            exp_annotations:
              summary: 680 partitions have only one holder that answers.
              runbook: docs/operations/runbook.md#shinglepartitionsshortofholders

  # Cut off or far behind, but not a little behind.
  - interval: 1m
    input_series:
      - {series: 'shingle_shard_stale{job="s", instance="a"}', values: 0 1x10}
      - {series: 'shingle_shard_lag{job="s", instance="b"}', values: 0 5000x10}
      - {series: 'shingle_shard_stale{job="s", instance="c"}', values: 0x10}
      - {series: 'shingle_shard_lag{job="s", instance="c"}', values: 20x10}
    alert_rule_test:
      - {alertname: ShingleShardStale, eval_time: 5m}
      - alertname: ShingleShardStale
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, instance: a}
            exp_annotations:
              summary: a does not keep up with etcd.
              runbook: docs/operations/runbook.md#shingleshardstale
          - exp_labels: {severity: warning, job: s, instance: b}
            exp_annotations:
              summary: b does not keep up with etcd.
              runbook: docs/operations/runbook.md#shingleshardstale

  # Only those that serve Envoys count.
  - interval: 1m
    input_series:
      - {series: 'shingle_router_stale{job="s", instance="a"}', values: 1x15}
      - {series: 'shingle_ready{job="s", instance="a"}', values: 1x15}
      - {series: 'shingle_router_stale{job="s", instance="b"}', values: 1x15}
      - {series: 'shingle_ready{job="s", instance="b"}', values: 1x15}
      - {series: 'shingle_router_stale{job="s", instance="c"}', values: 1x15}
      - {series: 'shingle_ready{job="s", instance="c"}', values: 0x15}
      - {series: 'shingle_router_stale{job="sound", instance="a"}', values: 0x15}
      - {series: 'shingle_ready{job="sound", instance="a"}', values: 1x15}
    alert_rule_test:
      - {alertname: ShingleServingStale, eval_time: 9m}
      - alertname: ShingleServingStale
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: Changes do not reach the Envoys of 2 processes.
              runbook: docs/operations/runbook.md#shingleservingstale

  # Shards that agree count once, and a restart is over too soon.
  - interval: 30s
    input_series:
      - {series: 'shingle_missing{job="s", instance="a", kind="envoy"}', values: 2x10}
      - {series: 'shingle_missing{job="s", instance="b", kind="envoy"}', values: 2x10}
      - {series: 'shingle_missing{job="s", instance="a", kind="router"}', values: 0 0 0 1 0x6}
    alert_rule_test:
      - {alertname: ShingleProcessMissing, eval_time: 30s}
      - alertname: ShingleProcessMissing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: s, kind: envoy}
            exp_annotations:
              summary: 2 of kind envoy may be serving what was deleted, and no wait succeeds.
              runbook: docs/operations/runbook.md#shingleprocessmissing

  # Junk, a few slow ones, and a quiet deployment do not count.
  - interval: 1m
    input_series:
      - {series: 'shingle_cold_duration_seconds_bucket{job="s", instance="a", outcome="served", le="0.5"}', values: 0+75x20}
      - {series: 'shingle_cold_duration_seconds_count{job="s", instance="a", outcome="served"}', values: 0+100x20}
      - {series: 'shingle_cold_duration_seconds_bucket{job="sound", instance="a", outcome="served", le="0.5"}', values: 0+99x20}
      - {series: 'shingle_cold_duration_seconds_count{job="sound", instance="a", outcome="served"}', values: 0+100x20}
      - {series: 'shingle_cold_duration_seconds_count{job="sound", instance="a", outcome="refused"}', values: 0+900x20}
      - {series: 'shingle_cold_duration_seconds_bucket{job="quiet", instance="a", outcome="served", le="0.5"}', values: 0x20}
      - {series: 'shingle_cold_duration_seconds_count{job="quiet", instance="a", outcome="served"}', values: 0+1x20}
    alert_rule_test:
      - {alertname: ShingleColdRequestsSlow, eval_time: 9m}
      - alertname: ShingleColdRequestsSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: 25% of cold requests take over half a second.
              runbook: docs/operations/runbook.md#shinglecoldrequestsslow

  # One burst does not count.
  - interval: 1m
    input_series:
      - {series: 'shingle_shed_total{job="s", instance="a", resource="secret"}', values: 0+120x10}
      - {series: 'shingle_shed_total{job="burst", instance="a", resource="secret"}', values: 0 0 0 0 0 5000x5}
    alert_rule_test:
      - {alertname: ShingleShedding, eval_time: 4m}
      - alertname: ShingleShedding
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: 2 cold requests a second are refused without an answer from a shard.
              runbook: docs/operations/runbook.md#shingleshedding

  # One is enough, even before a first scrape, and an old one is not.
  - interval: 1m
    input_series:
      - {series: 'shingle_nacks_total{job="s", instance="a", type="host"}', values: 0x19 1x5}
      - {series: 'shingle_nacks_total{job="s", instance="a", type="secret"}', values: 7x25}
      - {series: 'shingle_nacks_total{job="s", instance="a", type="listener"}', values: 0+1x25}
      - {series: 'shingle_nacks_total{job="s", instance="new", type="cluster"}', values: _x20 1x5}
    alert_rule_test:
      - {alertname: ShingleNACKs, eval_time: 19m}
      - alertname: ShingleNACKs
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, type: cluster}
            exp_annotations:
              summary: An Envoy has rejected a cluster.
              runbook: docs/operations/runbook.md#shinglenacks
          - exp_labels: {severity: warning, job: s, type: host}
            exp_annotations:
              summary: An Envoy has rejected a host.
              runbook: docs/operations/runbook.md#shinglenacks

  # A tenant's mistake wakes nobody.
  - interval: 1m
    input_series:
      - {series: 'shingle_nacks_total{job="s", instance="a", type="listener"}', values: 0x4 1x5}
      - {series: 'shingle_nacks_total{job="s", instance="a", type="host"}', values: 0+1x10}
    alert_rule_test:
      - {alertname: ShingleListenerRejected, eval_time: 4m}
      - alertname: ShingleListenerRejected
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: An Envoy has rejected a listener or a route table.
              runbook: docs/operations/runbook.md#shinglelistenerrejected

  # An old one does not count.
  - interval: 1m
    input_series:
      - {series: 'shingle_shard_unreadable_total{job="s", instance="a"}', values: 3x4 4x5}
    alert_rule_test:
      - {alertname: ShingleUnreadableRecords, eval_time: 4m}
      - alertname: ShingleUnreadableRecords
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, instance: a}
            exp_annotations:
              summary: a has met a record that it cannot read.
              runbook: docs/operations/runbook.md#shingleunreadablerecords

  # One shard that it answers is enough.
  - interval: 1m
    input_series:
      - {series: 'shingle_shard_stale{job="s", instance="a"}', values: 0x20}
      - {series: 'shingle_etcd_size_bytes{job="s", instance="a"}', values: 10 stale}
      - {series: 'shingle_etcd_size_bytes{job="s", instance="b"}', values: 10x9 stale}
    alert_rule_test:
      - {alertname: ShingleEtcdUnreachable, eval_time: 12m}
      - alertname: ShingleEtcdUnreachable
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: etcd answers no shard.
              runbook: docs/operations/runbook.md#shingleetcdunreachable

  # An etcd that does not tell its quota does not count.
  - interval: 1m
    input_series:
      - {series: 'shingle_etcd_size_bytes{job="s", instance="a"}', values: 70x14 85x15}
      - {series: 'shingle_etcd_quota_bytes{job="s", instance="a"}', values: 100x30}
      - {series: 'shingle_etcd_size_bytes{job="old", instance="a"}', values: 70x30}
      - {series: 'shingle_etcd_quota_bytes{job="old", instance="a"}', values: 0x30}
    alert_rule_test:
      - {alertname: ShingleEtcdQuota, eval_time: 20m}
      - alertname: ShingleEtcdQuota
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, job: s}
            exp_annotations:
              summary: etcd is at 85% of its quota.
              runbook: docs/operations/runbook.md#shingleetcdquota

  # By its size, or by its alarm.
  - interval: 1m
    input_series:
      - {series: 'shingle_etcd_size_bytes{job="s", instance="a"}', values: 90x4 96x5}
      - {series: 'shingle_etcd_quota_bytes{job="s", instance="a"}', values: 100x10}
      - {series: 'shingle_etcd_full{job="s", instance="a"}', values: 0x10}
      - {series: 'shingle_etcd_size_bytes{job="old", instance="a"}', values: 70x10}
      - {series: 'shingle_etcd_quota_bytes{job="old", instance="a"}', values: 0x10}
      - {series: 'shingle_etcd_full{job="old", instance="a"}', values: 0x4 1x5}
    alert_rule_test:
      - {alertname: ShingleEtcdFull, eval_time: 4m}
      - alertname: ShingleEtcdFull
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: etcd is full, or within 5% of that.
              runbook: docs/operations/runbook.md#shingleetcdfull
          - exp_labels: {severity: critical, job: old}
            exp_annotations:
              summary: etcd is full, or within 5% of that.
              runbook: docs/operations/runbook.md#shingleetcdfull

  # Callers' mistakes do not count.
  - interval: 1m
    input_series:
      - {series: 'shingle_admin_call_duration_seconds_count{job="s", instance="a", code="OK"}', values: 0+30x20}
      - {series: 'shingle_admin_call_duration_seconds_count{job="s", instance="a", code="Unavailable"}', values: 0+10x20}
      - {series: 'shingle_admin_call_duration_seconds_count{job="sound", instance="a", code="NotFound"}', values: 0+30x20}
      - {series: 'shingle_admin_call_duration_seconds_count{job="sound", instance="a", code="Internal"}', values: 0+1x20}
    alert_rule_test:
      - {alertname: ShingleAPIErrors, eval_time: 9m}
      - alertname: ShingleAPIErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: s}
            exp_annotations:
              summary: 25% of API calls fail through no fault of the caller.
              runbook: docs/operations/runbook.md#shingleapierrors

  # The shards' counts add up.
  - interval: 1m
    input_series:
      - {series: 'shingle_certificates{job="s", instance="a", source="uploaded", state="expiring"}', values: 2x70}
      - {series: 'shingle_certificates{job="s", instance="b", source="uploaded", state="expiring"}', values: 1x70}
      - {series: 'shingle_certificates{job="s", instance="a", source="managed", state="expiring"}', values: 0x70}
      - {series: 'shingle_certificates{job="s", instance="a", source="managed", state="valid"}', values: 900x70}
    alert_rule_test:
      - {alertname: ShingleCertificateNearExpiry, eval_time: 50m}
      - alertname: ShingleCertificateNearExpiry
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, source: uploaded}
            exp_annotations:
              summary: 3 uploaded certificates are near their end.
              runbook: docs/operations/runbook.md#shinglecertificatenearexpiry

  # Customers who have left, of many or of few, wake nobody.
  - interval: 1m
    input_series:
      - {series: 'shingle_certificates{job="s", instance="a", source="managed", state="expiring"}', values: 25x70}
      - {series: 'shingle_certificates{job="s", instance="a", source="managed", state="valid"}', values: 75x70}
      - {series: 'shingle_certificates{job="large", instance="a", source="managed", state="expiring"}', values: 25x70}
      - {series: 'shingle_certificates{job="large", instance="a", source="managed", state="valid"}', values: 9000x70}
      - {series: 'shingle_certificates{job="small", instance="a", source="managed", state="expiring"}', values: 1x70}
      - {series: 'shingle_certificates{job="small", instance="a", source="managed", state="valid"}', values: 2x70}
    alert_rule_test:
      - {alertname: ShingleRenewalsFailing, eval_time: 50m}
      - alertname: ShingleRenewalsFailing
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: 25% of managed certificates are near their end.
              runbook: docs/operations/runbook.md#shinglerenewalsfailing

  # Old ones do not count, even after a restart has counted them anew.
  - interval: 1m
    input_series:
      - {series: 'shingle_certificates{job="s", instance="a", source="managed", state="expired"}', values: 40x69 0x4 40x129 42x30}
    alert_rule_test:
      - {alertname: ShingleCertificateExpired, eval_time: 192m}
      - alertname: ShingleCertificateExpired
        eval_time: 225m
        exp_alerts:
          - exp_labels: {severity: warning, job: s}
            exp_annotations:
              summary: 2 more certificates have expired.
              runbook: docs/operations/runbook.md#shinglecertificateexpired

  # A short outage does not count.
  - interval: 1m
    input_series:
      - {series: 'shingle_issuing_stopped{job="s", instance="a", reason="paused"}', values: 1x70}
      - {series: 'shingle_issuing_stopped{job="s", instance="a", reason="ca"}', values: 0x30 1x40}
    alert_rule_test:
      - {alertname: ShingleIssuingStopped, eval_time: 50m}
      - alertname: ShingleIssuingStopped
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, reason: paused}
            exp_annotations:
              summary: No certificate can be ordered (paused).
              runbook: docs/operations/runbook.md#shingleissuingstopped

  # Where every CA is held up, ShingleIssuingStopped says so.
  - interval: 1m
    input_series:
      - {series: 'shingle_issuing_ca_stopped{job="s", instance="a", ca="https://a.example"}', values: 1x70}
      - {series: 'shingle_issuing_ca_stopped{job="s", instance="a", ca="https://b.example"}', values: 0x70}
      - {series: 'shingle_issuing_stopped{job="s", instance="a", reason="ca"}', values: 0x70}
      - {series: 'shingle_issuing_ca_stopped{job="lone", instance="b", ca="https://a.example"}', values: 1x70}
      - {series: 'shingle_issuing_stopped{job="lone", instance="b", reason="ca"}', values: 1x70}
      - {series: 'shingle_issuing_domains{job="s", instance="a", state="revoked"}', values: 2x70}
    alert_rule_test:
      - {alertname: ShingleCAStopped, eval_time: 50m}
      - alertname: ShingleCAStopped
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, ca: "https://a.example"}
            exp_annotations:
              summary: Orders are going to other CAs than https://a.example.
              runbook: docs/operations/runbook.md#shinglecastopped
      - {alertname: ShingleRevokedCertificateServed, eval_time: 50m}
      - alertname: ShingleRevokedCertificateServed
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, job: s}
            exp_annotations:
              summary: 2 revoked certificates have not been replaced.
              runbook: docs/operations/runbook.md#shinglerevokedcertificateserved

  # This one ends in a week and 20 minutes, and plaintext has none.
  - interval: 1m
    input_series:
      - {series: 'shingle_tls_expiry_timestamp_seconds{job="s", instance="a"}', values: 606000x40}
      - {series: 'shingle_tls_expiry_timestamp_seconds{job="s", instance="b"}', values: 0x40}
    alert_rule_test:
      - {alertname: ShingleOwnCertificateNearExpiry, eval_time: 19m}
      - alertname: ShingleOwnCertificateNearExpiry
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: critical, job: s, instance: a}
            exp_annotations:
              summary: The certificate of a for mutual TLS has under a week left.
              runbook: docs/operations/runbook.md#shingleowncertificatenearexpiry

  # The same for an Envoy, whose CA lasts longer. Other clusters are not Shingle's.
  - interval: 1m
    input_series:
      - series: 'envoy_cluster_ssl_certificate_expiration_unix_time_seconds{job="s", instance="a", envoy_cluster_name="shingle", envoy_tls_certificate="xds-identity"}'
        values: 606000x40
      - series: 'envoy_cluster_ssl_certificate_expiration_unix_time_seconds{job="s", instance="a", envoy_cluster_name="shingle", envoy_tls_certificate="xds-roots"}'
        values: 9000000x40
      - series: 'envoy_cluster_ssl_certificate_expiration_unix_time_seconds{job="s", instance="b", envoy_cluster_name="other"}'
        values: 1000x40
    alert_rule_test:
      - {alertname: ShingleEnvoyCertificateNearExpiry, eval_time: 19m}
      - alertname: ShingleEnvoyCertificateNearExpiry
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: critical, job: s, instance: a}
            exp_annotations:
              summary: The certificate of the Envoy a for mutual TLS has under a week left.
              runbook: docs/operations/runbook.md#shingleenvoycertificatenearexpiry

  - interval: 1m
    input_series:
      - {series: 'shingle_shard_disk_free_bytes{job="s", instance="a"}', values: 50x9 5x10}
      - {series: 'shingle_shard_disk_size_bytes{job="s", instance="a"}', values: 100x20}
    alert_rule_test:
      - {alertname: ShingleDiskNearlyFull, eval_time: 9m}
      - alertname: ShingleDiskNearlyFull
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, instance: a}
            exp_annotations:
              summary: The disk of a is nearly full.
              runbook: docs/operations/runbook.md#shingledisknearlyfull

  - interval: 1m
    input_series:
      - {series: 'shingle_shard_unwritable{job="s", instance="a"}', values: 0x9 1x10}
    alert_rule_test:
      - {alertname: ShingleCopyUnwritable, eval_time: 9m}
      - alertname: ShingleCopyUnwritable
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, job: s, instance: a}
            exp_annotations:
              summary: The copy of a cannot be written.
              runbook: docs/operations/runbook.md#shinglecopyunwritable

  - interval: 1m
    input_series:
      - {series: 'shingle_shard_damage_timestamp_seconds{job="s", instance="a"}', values: 0x9 600x10}
    alert_rule_test:
      - {alertname: ShingleCopyDamaged, eval_time: 9m}
      - alertname: ShingleCopyDamaged
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, instance: a}
            exp_annotations:
              summary: The copy of a was found damaged.
              runbook: docs/operations/runbook.md#shinglecopydamaged

  - interval: 1m
    input_series:
      - {series: 'shingle_resolver_failing{job="s", instance="a"}', values: 0x9 1x10}
    alert_rule_test:
      - {alertname: ShingleResolverFailing, eval_time: 9m}
      - alertname: ShingleResolverFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, job: s, instance: a}
            exp_annotations:
              summary: The DNS resolver of a is failing.
              runbook: docs/operations/runbook.md#shingleresolverfailing

  - interval: 1m
    input_series:
      - {series: 'shingle_usage_lag_seconds{job="s", instance="a"}', values: 0+60x20}
    alert_rule_test:
      - {alertname: ShingleUsageBehind, eval_time: 9m}
      - alertname: ShingleUsageBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, instance: a}
            exp_annotations:
              summary: a cannot store traffic figures.
              runbook: docs/operations/runbook.md#shingleusagebehind

  - interval: 1m
    input_series:
      - {series: 'shingle_etcd_denied{job="s", instance="a"}', values: 0x9 1x10}
      - {series: 'shingle_shard_stale{job="s", instance="a"}', values: 0x20}
    alert_rule_test:
      - {alertname: ShingleEtcdStatusDenied, eval_time: 9m}
      - {alertname: ShingleEtcdUnreachable, eval_time: 18m}
      - alertname: ShingleEtcdStatusDenied
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: s}
            exp_annotations:
              summary: etcd will not tell Shingle its size.
              runbook: docs/operations/runbook.md#shingleetcdstatusdenied
