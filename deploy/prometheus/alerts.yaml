# Alerting rules for one region. Name this file under rule_files.
groups:
  - name: grl-limits
    rules:
      # Every client fails open for a moment when it starts.
      - alert: GRLFailingOpen
        expr: count by (job) (min_over_time(grl_failing_open[1m]) == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No limit holds at {{ $value }} of the clients in {{ $labels.job }}.
          description: They have no live ratios, and admit everything. NATS, the zone's aggregators or the region's controllers are down.
          runbook: docs/guides/runbook.md#grlfailingopen

      # With no region heard, there is no traffic, or GRLFailingOpen fires.
      - alert: GRLRegionUnheard
        expr: 0 < max(grl_controller_regions) < max(max_over_time(grl_controller_regions[6h]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The controllers have stopped hearing a region.
          description: If it is cut off and still has traffic, each side admits a whole global limit.
          runbook: docs/guides/runbook.md#grlregionunheard

      - alert: GRLPassesIgnored
        expr: sum by (job) (rate(grl_ignored_passes_total[2m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} does not honour the passes that it is sent.'
          description: Those requests are counted twice, and can be dropped within their limit.
          runbook: docs/guides/runbook.md#grlpassesignored

      - alert: GRLSustainedDrops
        expr: |
          sum by (service, caller) (rate(grl_requests_total{outcome="dropped"}[2m]))
            / sum by (service, caller) (rate(grl_requests_total[2m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.service }} drops {{ $value | humanizePercentage }} of the requests from {{ $labels.caller }}.'
          description: This has gone on for 10 minutes. The caller sends too much, or the limit is too low.
          runbook: docs/guides/runbook.md#grlsustaineddrops

      - alert: GRLShadowWouldDrop
        expr: |
          sum by (service, caller) (rate(grl_requests_total{outcome="shadow_dropped"}[2m]))
            / sum by (service, caller) (rate(grl_requests_total[2m])) > 0.01
        for: 10m
        labels: {severity: info}
        annotations:
          summary: A shadow rule of {{ $labels.service }} would drop {{ $value | humanizePercentage }} of the requests from {{ $labels.caller }}.
          description: These requests pass for now. Look before the rule is enforced.
          runbook: docs/guides/runbook.md#grlshadowwoulddrop

      # Default headroom puts a generated rule's usual peak at 0.83.
      - alert: GRLRuleNearLimit
        expr: max by (service, rule) (grl_controller_limit_used_ratio{mode="enforce"}) > 0.9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The rule {{ $labels.rule }} of {{ $labels.service }} is at {{ $value | humanizePercentage }} of its limit.
          description: It has been above 90% for 15 minutes, and drops above 100%.
          runbook: docs/guides/runbook.md#grlrulenearlimit

      - alert: GRLRuleFilesNotApplied
        expr: grl_rule_files_applied == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The rule files at {{ $labels.instance }} are not in force.
          description: They are invalid, or cannot be stored. The earlier rules still hold.
          runbook: docs/guides/runbook.md#grlrulefilesnotapplied

  - name: grl-configurator
    rules:
      # Looking back a day keeps this firing when the process, and so its series, is gone.
      - alert: GRLConfiguratorStale
        expr: time() - max(max_over_time(grl_rlc_last_success_timestamp_seconds[1d])) > 3 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No configurator has finished a plan in the last 3 hours.
          description: Generated rules still hold, but no longer follow traffic, and rollouts stand still.
          runbook: docs/guides/runbook.md#grlconfiguratorstale

      - alert: GRLConfiguratorHistoryStale
        expr: min(grl_rlc_history_stale) == 1
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: The configurator lacks recent history.
          description: For the services concerned, no limit falls and no soak ends.
          runbook: docs/guides/runbook.md#grlconfiguratorhistorystale

      - alert: GRLPoliciesRefused
        expr: grl_rlc_policies_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The configurator {{ $labels.instance }} refuses its policy files.
          description: It plans by the last good ones, and will not start again until they are mended.
          runbook: docs/guides/runbook.md#grlpoliciesrefused

      - alert: GRLLimitRolledBack
        expr: sum(increase(grl_rlc_rollbacks_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: The configurator undid a change that dropped ordinary traffic.
          description: The earlier limit or stage is back. grl rlc status names the rule.
          runbook: docs/guides/runbook.md#grllimitrolledback

  - name: grl-archive
    rules:
      # The unless clauses are for a counter that was already above
      # zero when first scraped, as when a reader starts after the loss.
      - alert: GRLArchiveLoss
        expr: |
          max by (reader) (
            increase(grl_archive_lost_records_total[15m]) > 0
            or (grl_archive_lost_records_total > 0 unless grl_archive_lost_records_total offset 15m)
          )
        labels: {severity: critical}
        annotations:
          summary: The archive stream discarded records that {{ $labels.reader }} had not read.
          description: History will have a gap; limits still hold. Restore Kafka or the reader, or raise --archive-max-bytes and --archive-max-age.
          runbook: docs/guides/runbook.md#grlarchiveloss

      - alert: GRLArchiveLossAtAggregator
        expr: |
          increase(grl_aggregator_archive_lost_records_total[15m]) > 0
          or increase(grl_aggregator_unarchived_requests_total[15m]) > 0
          or (grl_aggregator_unarchived_requests_total > 0 unless grl_aggregator_unarchived_requests_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: The aggregator {{ $labels.instance }} is leaving counts out of the archive.
          description: JetStream has been unreachable for too long, a clock is more than 150 s off, or a table is full. Its log says which.
          runbook: docs/guides/runbook.md#grlarchivelossataggregator

      - alert: GRLArchiveLag
        expr: max by (reader) (grl_archive_lag_seconds) > 120
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Records have waited {{ $value | humanizeDuration }} for {{ $labels.reader }}.
          description: Kafka is down or too slow. Nothing is lost until the stream reaches its limit of size or age.
          runbook: docs/guides/runbook.md#grlarchivelag

      - alert: GRLArchiveUnread
        expr: sum(rate(grl_aggregator_archive_records_total[5m])) > 0 and on () absent(grl_archive_lag_records)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Aggregators fill the archive stream, and no archiver reads it.
          description: Lag and loss are measured by the reader, so they cannot show until one runs.
          runbook: docs/guides/runbook.md#grlarchiveunread

      - alert: GRLHistoryStoreFailing
        expr: increase(grl_history_store_errors_total[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: History at {{ $labels.instance }} cannot {{ $labels.operation }} its store.
          description: The disk is full, or the file is damaged or locked; the log says which. Records wait in Kafka or the archive stream until they expire there.
          runbook: docs/guides/runbook.md#grlhistorystorefailing

      - alert: GRLQuotaKeysNearBound
        expr: max(grl_controller_quota_keys_used_ratio) >= 0.9
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Quotas have used {{ $value | humanizePercentage }} of their bound on keys.
          description: Look for a flood of one-off keys, or raise --max-quota-keys.
          runbook: docs/guides/runbook.md#grlquotakeysnearbound

      - alert: GRLQuotaKeysFull
        expr: sum(increase(grl_controller_quota_full_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: NATS has no room for the counters of new keys.
          description: Keys that have a counter stay exact. Each client counts a new key by itself.
          runbook: docs/guides/runbook.md#grlquotakeysfull

      - alert: GRLQuotaCountersUnreachable
        expr: grl_controller_quota_store_unreachable == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The controller {{ $labels.instance }} cannot reach the quotas' counters.
          description: JetStream is down, full or refuses it; its log says which. Each client holds quotas on its own count.
          runbook: docs/guides/runbook.md#grlquotacountersunreachable

      - alert: GRLQuotaOffline
        expr: count by (job) (grl_quota_offline == 1)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Quotas are not shared at {{ $value }} of the clients in {{ $labels.job }}.
          description: Their calls go unanswered, so each admits a whole quota by itself. NATS or the controllers are down, slow or refuse them.
          runbook: docs/guides/runbook.md#grlquotaoffline

      - alert: GRLQuotaKeysForgotten
        expr: sum by (job) (increase(grl_quota_forgotten_keys_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Clients in {{ $labels.job }} are forgetting counts that only they had.
          description: Those keys get their quota afresh. A flood of keys has come while NATS was unreachable or had no room.
          runbook: docs/guides/runbook.md#grlquotakeysforgotten
