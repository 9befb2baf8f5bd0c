# Alerting rules for Prometheus. Name this file under rule_files.
groups:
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

      - alert: GRLArchiveLossAtAggregator
        expr: |
          increase(grl_aggregator_archive_lost_records_total[15m]) > 0
          or increase(grl_aggregator_unarchived_requests_total[15m]) > 0
          or (grl_aggregator_unarchived_requests_total > 0 unless grl_aggregator_unarchived_requests_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: The aggregator {{ $labels.instance }} is leaving counts out of the archive.
          description: JetStream has been unreachable for too long, a clock is more than 150 s off, or a table is full. Its log says which.

      - alert: GRLArchiveLag
        expr: max by (reader) (grl_archive_lag_seconds) > 120
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Records have waited {{ $value | humanizeDuration }} for {{ $labels.reader }}.
          description: Kafka is down or too slow. Nothing is lost until the stream reaches its limit of size or age.

      - alert: GRLArchiveUnread
        expr: sum(rate(grl_aggregator_archive_records_total[5m])) > 0 and on () absent(grl_archive_lag_records)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Aggregators fill the archive stream, and no archiver reads it.
          description: Lag and loss are measured by the reader, so they cannot show until one runs.

      - alert: GRLHistoryStoreFailing
        expr: increase(grl_history_store_errors_total[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: History at {{ $labels.instance }} cannot {{ $labels.operation }} its store.
          description: The disk is full, or the file is damaged or locked; the log says which. Records wait in Kafka or the archive stream until they expire there.
