# For promtool test rules. Each test has a series that must fire, and one that must not.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: failing open fires for an outage, not for a start, and ends
    interval: 1m
    input_series:
      - {series: 'grl_failing_open{job="proxy", instance="a"}', values: 0x4 1x5 0x5}
      - {series: 'grl_failing_open{job="proxy", instance="b"}', values: 0x4 1x5 0x5}
      - {series: 'grl_failing_open{job="gateway", instance="starting"}', values: _x7 1 0x8}
    alert_rule_test:
      - {eval_time: 5m, alertname: GRLFailingOpen}
      - eval_time: 8m
        alertname: GRLFailingOpen
        exp_alerts:
          - exp_labels: {job: proxy, severity: critical}
            exp_annotations:
              summary: No limit holds at 2 of the clients in proxy.
              description: They have no live ratios, and admit everything. NATS, the zone's aggregators or the region's controllers are down.
              runbook: docs/guides/runbook.md#grlfailingopen
      - {eval_time: 12m, alertname: GRLFailingOpen}

  - name: a region is unheard when every replica has lost it, but not when all is quiet
    interval: 1m
    input_series:
      - {series: 'grl_controller_regions{instance="a"}', values: 2x4 1x14 0x9}
      - {series: 'grl_controller_regions{instance="b"}', values: 2x9 1x4 2x4 0x9}
    alert_rule_test:
      - {eval_time: 9m, alertname: GRLRegionUnheard}
      - eval_time: 13m
        alertname: GRLRegionUnheard
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The controllers have stopped hearing a region.
              description: If it is cut off and still has traffic, each side admits a whole global limit.
              runbook: docs/guides/runbook.md#grlregionunheard
      - {eval_time: 16m, alertname: GRLRegionUnheard}
      - {eval_time: 26m, alertname: GRLRegionUnheard}

  - name: ignored passes fire when they are more than a trickle
    interval: 1m
    input_series:
      - {series: 'grl_ignored_passes_total{job="maps"}', values: 0+600x10}
      - {series: 'grl_ignored_passes_total{job="search"}', values: 0+30x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: GRLPassesIgnored}
      - eval_time: 8m
        alertname: GRLPassesIgnored
        exp_alerts:
          - exp_labels: {severity: warning, job: maps}
            exp_annotations:
              summary: maps does not honour the passes that it is sent.
              description: Those requests are counted twice, and can be dropped within their limit.
              runbook: docs/guides/runbook.md#grlpassesignored

  - name: drops fire when they last, summed over proxies; shadow drops fire apart
    interval: 1m
    input_series:
      - {series: 'grl_requests_total{instance="a", service="maps", caller="eats", outcome="admitted"}', values: 0+600x20}
      - {series: 'grl_requests_total{instance="b", service="maps", caller="eats", outcome="admitted"}', values: 0+300x20}
      - {series: 'grl_requests_total{instance="b", service="maps", caller="eats", outcome="dropped"}', values: 0+300x20}
      - {series: 'grl_requests_total{service="maps", caller="burst", outcome="admitted"}', values: 0+600x20}
      - {series: 'grl_requests_total{service="maps", caller="burst", outcome="dropped"}', values: 0x9 0+9000x3 27000x7}
      - {series: 'grl_requests_total{service="maps", caller="slight", outcome="admitted"}', values: 0+1000x20}
      - {series: 'grl_requests_total{service="maps", caller="slight", outcome="dropped"}', values: 0+20x20}
      - {series: 'grl_requests_total{service="maps", caller="slight", outcome="shadow_dropped"}', values: 0+5x20}
      - {series: 'grl_requests_total{service="maps", caller="rides", outcome="admitted"}', values: 0+900x20}
      - {series: 'grl_requests_total{service="maps", caller="rides", outcome="shadow_dropped"}', values: 0+100x20}
      - {series: 'grl_requests_total{service="maps", caller="idle", outcome="dropped"}', values: 50x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: GRLSustainedDrops}
      - {eval_time: 9m, alertname: GRLShadowWouldDrop}
      - eval_time: 14m
        alertname: GRLSustainedDrops
        exp_alerts:
          - exp_labels: {service: maps, caller: eats, severity: warning}
            exp_annotations:
              summary: maps drops 25% of the requests from eats.
              description: This has gone on for 10 minutes. The caller sends too much, or the limit is too low.
              runbook: docs/guides/runbook.md#grlsustaineddrops
      - eval_time: 14m
        alertname: GRLShadowWouldDrop
        exp_alerts:
          - exp_labels: {service: maps, caller: rides, severity: info}
            exp_annotations:
              summary: A shadow rule of maps would drop 10% of the requests from rides.
              description: These requests pass for now. Look before the rule is enforced.
              runbook: docs/guides/runbook.md#grlshadowwoulddrop

  - name: a rule near its limit fires once for all replicas
    interval: 1m
    input_series:
      - {series: 'grl_controller_limit_used_ratio{instance="a", service="maps", rule="full", mode="enforce"}', values: 0.95x20}
      - {series: 'grl_controller_limit_used_ratio{instance="b", service="maps", rule="full", mode="enforce"}', values: 0.94x20}
      - {series: 'grl_controller_limit_used_ratio{service="maps", rule="usual", mode="enforce"}', values: 0.83x20}
      - {series: 'grl_controller_limit_used_ratio{service="maps", rule="spike", mode="enforce"}', values: 0.6x9 0.95x10}
      - {series: 'grl_controller_limit_used_ratio{service="maps", rule="trial", mode="shadow"}', values: 0.95x20}
    alert_rule_test:
      - eval_time: 16m
        alertname: GRLRuleNearLimit
        exp_alerts:
          - exp_labels: {service: maps, rule: full, severity: info}
            exp_annotations:
              summary: The rule full of maps is at 95% of its limit.
              description: It has been above 90% for 15 minutes, and drops above 100%.
              runbook: docs/guides/runbook.md#grlrulenearlimit

  - name: refused files fire unless they are soon mended
    interval: 1m
    input_series:
      - {series: 'grl_rule_files_applied{instance="broken"}', values: 0x10}
      - {series: 'grl_rule_files_applied{instance="mended"}', values: 0x3 1x7}
      - {series: 'grl_rlc_policies_valid{instance="broken"}', values: 0x10}
      - {series: 'grl_rlc_policies_valid{instance="mended"}', values: 0x3 1x7}
    promql_expr_test:
      - {eval_time: 3m, expr: &firing 'count by (alertname, instance, reader) (ALERTS{alertstate="firing"})'}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="GRLRuleFilesNotApplied", instance="broken"}', value: 1}
          - {labels: '{alertname="GRLPoliciesRefused", instance="broken"}', value: 1}

  - name: a configurator is stale 3 hours after its last plan, even if it is gone
    interval: 5m
    input_series:
      - {series: 'grl_rlc_last_success_timestamp_seconds{instance="a"}', values: 0x11 3600x5 stale}
    promql_expr_test:
      - {eval_time: 4h, expr: *firing}
      - {eval_time: 4h15m, expr: *firing, exp_samples: [{labels: '{alertname="GRLConfiguratorStale"}', value: 1}]}

  - name: one replica that plans is enough, but not on old history
    interval: 5m
    input_series:
      - {series: 'grl_rlc_last_success_timestamp_seconds{instance="a"}', values: 0x50}
      - {series: 'grl_rlc_last_success_timestamp_seconds{instance="b"}', values: 0+300x50}
      - {series: 'grl_rlc_history_stale{instance="a"}', values: 1x50}
      - {series: 'grl_rlc_history_stale{instance="b"}', values: 0x19 1x30}
    promql_expr_test:
      - {eval_time: 3h30m, expr: *firing}
      - {eval_time: 4h, expr: *firing, exp_samples: [{labels: '{alertname="GRLConfiguratorHistoryStale"}', value: 1}]}

  - name: a rollback fires for an hour, and a restart does not
    interval: 1m
    input_series:
      - {series: 'grl_rlc_rollbacks_total{instance="a"}', values: 0x9 1x80}
      - {series: 'grl_rlc_rollbacks_total{instance="restarted"}', values: 3x4 0x85}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="GRLLimitRolledBack"}', value: 1}]}
      - {eval_time: 75m, expr: *firing}

  - name: archive lag fires when it lasts
    interval: 1m
    input_series:
      - {series: 'grl_archive_lag_seconds{reader="archiver"}', values: 0+60x10}
      - {series: 'grl_archive_lag_seconds{reader="history"}', values: 0 0 0 0 0 130 190 0 0 0}
    alert_rule_test:
      - {eval_time: 5m, alertname: GRLArchiveLag}
      - eval_time: 6m
        alertname: GRLArchiveLag
        exp_alerts:
          - exp_labels: {reader: archiver, severity: warning}
            exp_annotations:
              summary: Records have waited 6m 0s for archiver.
              description: Kafka is down or too slow. Nothing is lost until the stream reaches its limit of size or age.
              runbook: docs/guides/runbook.md#grlarchivelag

  - name: loss fires, even from before the first scrape, and ends
    interval: 1m
    input_series:
      - {series: 'grl_archive_lost_records_total{reader="archiver"}', values: 0x19 7x30}
      - {series: 'grl_archive_lost_records_total{reader="history"}', values: _x20 7x30}
      - {series: 'grl_aggregator_archive_lost_records_total{instance="a"}', values: 0x19 7x30}
      - {series: 'grl_aggregator_unarchived_requests_total{instance="b"}', values: _x20 7x30}
      - {series: 'grl_aggregator_unarchived_requests_total{instance="well"}', values: 0x50}
    promql_expr_test:
      - {eval_time: 19m, expr: *firing}
      - eval_time: 22m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="GRLArchiveLoss", reader="archiver"}', value: 1}
          - {labels: '{alertname="GRLArchiveLoss", reader="history"}', value: 1}
          - {labels: '{alertname="GRLArchiveLossAtAggregator", instance="a"}', value: 1}
          - {labels: '{alertname="GRLArchiveLossAtAggregator", instance="b"}', value: 1}
      - {eval_time: 40m, expr: *firing}

  - name: an unread archive fires until a reader starts
    interval: 1m
    input_series:
      - {series: 'grl_aggregator_archive_records_total{instance="a"}', values: 0+60x20}
      - {series: 'grl_archive_lag_records{reader="archiver"}', values: _x10 0x10}
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: [{labels: '{alertname="GRLArchiveUnread"}', value: 1}]}
      - {eval_time: 11m, expr: *firing}

  - name: a store that keeps failing fires, and one error does not
    interval: 1m
    input_series:
      - {series: 'grl_history_store_errors_total{instance="full", operation="write"}', values: 0+10x10}
      - {series: 'grl_history_store_errors_total{instance="once", operation="write"}', values: 0x5 1x5}
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="GRLHistoryStoreFailing", instance="full"}', value: 1}]}

  - name: the bound on keys warns when near, and fires when a key finds no room
    interval: 1m
    input_series:
      - {series: 'grl_controller_quota_keys_used_ratio{instance="a"}', values: 0.8x4 0.95x4 1x4 0.1x15}
      - {series: 'grl_controller_quota_full_total{instance="a"}', values: 0x9 50+50x4 250x15}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - {eval_time: 8m, expr: *firing, exp_samples: [{labels: '{alertname="GRLQuotaKeysNearBound"}', value: 1}]}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="GRLQuotaKeysNearBound"}', value: 1}
          - {labels: '{alertname="GRLQuotaKeysFull"}', value: 1}
      - {eval_time: 25m, expr: *firing}

  - name: quotas that are not shared fire for an outage, and not for a moment
    interval: 1m
    input_series:
      - {series: 'grl_controller_quota_store_unreachable{instance="a"}', values: 0x4 1x5 0x10}
      - {series: 'grl_controller_quota_store_unreachable{instance="b"}', values: 0 1 0x18}
      - {series: 'grl_quota_offline{job="proxy", instance="c"}', values: 0 1 0x2 1x5 0x10}
      - {series: 'grl_quota_forgotten_keys_total{job="proxy", instance="c"}', values: 0x6 9x13}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing}
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="GRLQuotaCountersUnreachable", instance="a"}', value: 1}
          - {labels: '{alertname="GRLQuotaOffline"}', value: 1}
          - {labels: '{alertname="GRLQuotaKeysForgotten"}', value: 1}
      - {eval_time: 18m, expr: *firing}

  - name: each problem of grl status fires by its kind, once for all consoles
    interval: 1m
    input_series:
      - {series: 'grl_console_problems{instance="a", kind="no_aggregator"}', values: 0x4 2x5 0x5}
      - {series: 'grl_console_problems{instance="b", kind="no_aggregator"}', values: 0x4 2x5 0x5}
      - {series: 'grl_console_problems{instance="a", kind="role_in_trouble"}', values: 0x7 1 0x7}
    alert_rule_test:
      - eval_time: 8m
        alertname: GRLFleetUnwell
        exp_alerts:
          - exp_labels: {kind: no_aggregator, severity: warning}
            exp_annotations:
              summary: grl status finds a problem of the kind no_aggregator.
              description: Run it, or open the console's Fleet page, for the place and the cause.
              runbook: docs/guides/runbook.md#grlfleetunwell
      - {eval_time: 12m, alertname: GRLFleetUnwell}

  - name: lost clients and replicas fire unless they are soon replaced
    interval: 1m
    input_series:
      - {series: 'grl_aggregator_lost_clients{instance="a"}', values: 0x4 1x9 0x30}
      - {series: 'grl_aggregator_lost_clients{instance="b"}', values: 0 1 0x40}
      - {series: 'grl_controller_lost_replicas{instance="c"}', values: 0x4 1x9 0x30}
      - {series: 'grl_controller_lost_replicas{instance="d"}', values: 0 1 0x40}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="GRLClientsLost", instance="a"}', value: 1}
          - {labels: '{alertname="GRLReplicaLost"}', value: 1}
      - {eval_time: 40m, expr: *firing}

  - name: each kind of uncounted traffic fires while it goes on
    interval: 1m
    input_series:
      - {series: 'grl_untracked_requests_total{job="a"}', values: 0x4 10+10x9 100x30}
      - {series: 'grl_aggregator_refused_total{job="b"}', values: 0x4 10+10x9 100x30}
      - {series: 'grl_aggregator_malformed_total{job="c"}', values: 0x4 10+10x9 100x30}
      - {series: 'grl_controller_refused_total{job="d"}', values: 0x4 10+10x9 100x30}
      - {series: 'grl_controller_malformed_total{job="e"}', values: 0x4 10+10x9 100x30}
      - {series: 'grl_aggregator_malformed_total{job="once"}', values: 0x4 1x40}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="GRLTrafficUncounted"}', value: 5}
      - {eval_time: 40m, expr: *firing}

  - name: each state of a store fires while it lasts
    interval: 1m
    input_series:
      - {series: 'grl_rule_store_unreachable{instance="a"}', values: 0x4 1x9 0x30}
      - {series: 'grl_rule_store_unreachable{instance="election"}', values: 0 1 0x40}
      - {series: 'grl_rule_store_damaged_services{instance="b"}', values: 0x4 1x9 0x30}
      - {series: 'grl_data_unwritable{instance="c"}', values: 0x4 1x9 0x30}
      - {series: 'grl_rule_store_copy_failing{instance="d"}', values: 0x4 1x9 0x30}
      - {series: 'grl_aggregator_archive_failing{instance="e"}', values: 0x4 1x9 0x30}
      - {series: 'grl_history_damaged_files{instance="f"}', values: 0x4 1x9 0x30}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="GRLRuleStoreUnreachable", instance="a"}', value: 1}
          - {labels: '{alertname="GRLRulesLost"}', value: 1}
          - {labels: '{alertname="GRLDiskUnwritable", instance="c"}', value: 1}
          - {labels: '{alertname="GRLDiskUnwritable", instance="d"}', value: 1}
          - {labels: '{alertname="GRLArchiveUnwritable", instance="e"}', value: 1}
          - {labels: '{alertname="GRLHistoryDamaged", instance="f"}', value: 1}
      - {eval_time: 40m, expr: *firing}

  - name: damage that was dealt with fires for a while, even from before the first scrape
    interval: 1m
    input_series:
      - {series: 'grl_rule_store_mended_total{instance="a"}', values: _x5 1x80}
      - {series: 'grl_rule_store_restores_total{instance="b"}', values: 0x4 1x80}
      - {series: 'grl_rule_store_copy_damaged_total{instance="c"}', values: _x5 1x80}
      - {series: 'grl_rule_store_mended_total{instance="well"}', values: 0x80}
      - {series: 'grl_history_damaged_blobs{instance="d"}', values: 0x4 1x80}
      - {series: 'grl_history_damaged_blobs{instance="e"}', values: _x5 1x80}
      - {series: 'grl_history_rescues_total{instance="f"}', values: 0x4 1x80}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="GRLRuleStoreMended", instance="a"}', value: 1}
          - {labels: '{alertname="GRLRuleStoreMended", instance="b"}', value: 1}
          - {labels: '{alertname="GRLRuleStoreMended", instance="c"}', value: 1}
          - {labels: '{alertname="GRLHistoryDamaged", instance="d"}', value: 1}
          - {labels: '{alertname="GRLHistoryDamaged", instance="e"}', value: 1}
          - {labels: '{alertname="GRLHistoryFilesDeleted", instance="f"}', value: 1}
      - {eval_time: 70m, expr: *firing}

  - name: skipped records fire, but not those past the retention
    interval: 1m
    input_series:
      - {series: 'grl_archiver_malformed_total{instance="a"}', values: 0x4 1x40}
      - {series: 'grl_history_skipped_records_total{instance="b"}', values: 0x4 1x40}
      - {series: 'grl_history_untimely_seconds_total{instance="c", reason="future"}', values: 0x4 1x40}
      - {series: 'grl_history_untimely_seconds_total{instance="d", reason="expired"}', values: 0x4 1x40}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="GRLRecordsSkipped", instance="a"}', value: 1}
          - {labels: '{alertname="GRLRecordsSkipped", instance="b"}', value: 1}
          - {labels: '{alertname="GRLRecordsSkipped", instance="c"}', value: 1}
      - {eval_time: 40m, expr: *firing}

  - name: a history that gets nothing fires only while counts are archived
    interval: 1m
    input_series:
      - {series: 'grl_history_idle_seconds{instance="a"}', values: 0x4 60+60x40}
      - {series: 'grl_history_idle_seconds{instance="well"}', values: 1x45}
      - {series: 'grl_aggregator_archive_records_total{instance="b"}', values: 0+60x20 1200x25}
      - {series: 'grl_archive_lag_records{reader="archiver"}', values: 0x45}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="GRLHistoryStalled", instance="a"}', value: 1}
      - {eval_time: 40m, expr: *firing}
