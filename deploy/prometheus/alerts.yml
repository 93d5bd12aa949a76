# One job is one service: the workers that share a --name. docs/reference/alerts.md says what to do.
groups:
  - name: stream-fusion
    rules:
      - alert: StreamFusionDown
        # Workers that are gone leave no series, so look back for the jobs that had some.
        expr: |
          (
            group by (job) (last_over_time(stream_fusion_ready[1d]))
            unless group by (job) (stream_fusion_ready == 1)
          )
          or absent_over_time(stream_fusion_ready[1d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No worker is ready, so nothing is being fused.
          description: Read the workers' logs, and check that they reach Kafka.

      - alert: StreamFusionStalled
        expr: stream_fusion_stalled_seconds > 60
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has stopped making progress."
          description: Check Kafka, then the worker's disk. Restarting it loses nothing.

      - alert: StreamFusionGap
        # A gap is mostly found at a start, before the first scrape: hence the second half.
        expr: |
          sum by (job) (
            increase(stream_fusion_dead_letters_total{reason="gap"}[1h]) > 0
            or (
              stream_fusion_dead_letters_total{reason="gap"} > 0
              and on (job, instance) time() - stream_fusion_process_start_time_seconds < 3600
            )
          )
        labels:
          severity: critical
        annotations:
          summary: Kafka dropped messages before they were read.
          description: The dead letters name them. Send that data again, and raise the retention.

      - alert: StreamFusionTopicMissing
        expr: max by (job) (stream_fusion_missing_topics) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: An input topic does not exist.
          description: The workers' logs name it. Check its spelling, and whatever should make it.

      - alert: StreamFusionFallingBehind
        # The lag's low points, so that bursts do not count. A backlog that drains is left alone.
        expr: |
          min_over_time(sum by (job) (stream_fusion_lag_messages)[5m:30s]) > 1000
          unless
          min_over_time(sum by (job) (stream_fusion_lag_messages)[5m:30s])
            < 0.95 * min_over_time(sum by (job) (stream_fusion_lag_messages)[5m:30s] offset 10m)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanize }} messages wait, and the backlog is not draining."
          description: If the workers' CPU is busy, add workers. If not, check Kafka and the disks.

      - alert: StreamFusionDeadLetters
        # The second half is for letters that a new worker wrote before its first scrape.
        expr: |
          sum by (job, reason) (
            increase(stream_fusion_dead_letters_total[15m]) > 0
            or (
              stream_fusion_dead_letters_total > 0
              unless last_over_time(stream_fusion_dead_letters_total[1d] offset 15m)
            )
          )
        labels:
          severity: warning
        annotations:
          summary: "Input is going to the dead-letter topic as {{ $labels.reason }}."
          description: Each letter gives the cause. Fix the producer, then send the messages again.

      - alert: StreamFusionInputProblem
        # The wait is for suspicions that the next few messages rule out.
        expr: max by (job, topic, problem) (stream_fusion_input_problems) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Results from {{ $labels.topic }} may be wrong: {{ $labels.problem }}."
          description: A worker's log has the details, and docs/reference/alerts.md the remedy.

      - alert: StreamFusionRecordsWaiting
        # New records wait for the next run of entity resolution, hence the days. A restart is bridged.
        expr: sum by (job) (max_over_time(stream_fusion_waiting_records[10m])) > 0
        for: 2d
        labels:
          severity: warning
        annotations:
          summary: "For two days, there have been records that are in no entity."
          description: Check that entity resolution runs, covers them, and is sent with send-clusters.

      - alert: StreamFusionValuesLeftOut
        expr: |
          sum by (job, column) (increase(stream_fusion_golden_unfit_total[1h]))
          > on (job) group_left
          0.05 * sum by (job) (increase(stream_fusion_golden_rows_total[1h]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Many values do not fit the golden column {{ $labels.column }}, and are null."
          description: Find the source that sends them, or give the column the type text.

      - alert: StreamFusionErasureAtRisk
        expr: max by (job) (stream_fusion_erasure_at_risk) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Erased values may stay in Kafka for longer than the erasure time.
          description: A worker's log names the topic, and what to set.

      - alert: StreamFusionConsensusStale
        # A spare worker holds no partition of the entities, and so has nothing to rerun.
        expr: |
          stream_fusion_consensus_age_seconds > 900
          and on (job, instance) stream_fusion_lag_messages{topic=~".+[.]internal[.]entities"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is not judging new facts."
          description: Check that all workers have the same fact model and config, and spare CPU.

      - alert: StreamFusionConfidenceDropping
        # The last half hour against the day before it, each from at least 100 sampled cells.
        expr: |
          sum by (job, attribute) (increase(stream_fusion_cell_confidence_sum[1d] offset 30m))
            / (sum by (job, attribute) (increase(stream_fusion_cell_confidence_count[1d] offset 30m)) >= 100)
          -
          sum by (job, attribute) (increase(stream_fusion_cell_confidence_sum[30m]))
            / (sum by (job, attribute) (increase(stream_fusion_cell_confidence_count[30m])) >= 100)
          > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Confidence in {{ $labels.attribute }} is over 10 points below the day's."
          description: Look on the data dashboard for a source that changed, or for a new model.

      - alert: StreamFusionSourceHeld
        # A hold on a bad load rightly stays open, so the alert lasts only for its first day.
        expr: |
          max by (job, id, source, attributes, from, until, state, reason) (stream_fusion_hold_changes)
          unless on (job, id) last_over_time(stream_fusion_hold_changes[1h] offset 1d)
        labels:
          severity: warning
        annotations:
          summary: "The hold {{ $labels.id }} ({{ $labels.state }}) covers about {{ $value }} changes by {{ $labels.source }} to {{ $labels.attributes }}, from {{ $labels.from }} until {{ $labels.until }}."
          description: "{{ $labels.reason }} Repair the source or, if the changes are real, release the hold."

      - alert: StreamFusionMassDeletes
        # A worker that has just started does not know what is usual, but the hour before shows it.
        expr: |
          max by (job, source) (stream_fusion_mass_deletes) > 0
          unless (
            (sum by (job, source) (increase(stream_fusion_deletes_total[1h] offset 1h)) >= 100)
            > sum by (job, source) (increase(stream_fusion_deletes_total[1h])) / 4
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} has deleted far more records than usual."
          description: Deletes are never held. If this was a mistake, send those records again.

      - alert: StreamFusionModelChanged
        # A model that is given to a worker comes with a rollout, which is no news.
        expr: |
          time() - max by (job, kind, id, action, reason) (stream_fusion_model_change_time_seconds) < 3600
          unless on (job, kind, id, action) stream_fusion_model_change_time_seconds{action="given"}
        labels:
          severity: info
        annotations:
          summary: "The {{ $labels.kind }} model {{ $labels.id }} was {{ $labels.action }}."
          description: "{{ $labels.reason }} See `stream-fusion models list`."

      - alert: StreamFusionIndexBehind
        expr: stream_fusion_index_lag_seconds > 120
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The API and pages of {{ $labels.instance }} show old data."
          description: Check that the server reaches Kafka, and has spare CPU and disk.

      - alert: StreamFusionServerDown
        # A server that is gone has no lag to report. A job that never had one stays quiet.
        expr: |
          group by (job) (last_over_time(stream_fusion_index_lag_seconds[1d]))
          unless group by (job) (stream_fusion_index_lag_seconds)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No server answers, so the API and the pages are down.
          description: Read the server's log. The workers are not affected.
