# For `promtool test rules`. Each alert has a case in which it fires, and near misses that stay quiet.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: Down fires when the last worker goes, and not while one is ready
    interval: 1m
    input_series:
      - series: stream_fusion_ready{job="f", instance="a"}
        values: 1x5 0x30
      - series: stream_fusion_ready{job="f", instance="b"}
        values: 1x20 stale
      - series: stream_fusion_ready{job="gone", instance="c"}
        values: 1x20 stale
      - series: stream_fusion_ready{job="restarted", instance="d"}
        values: 1x26 0 0 0 0 1x5
    alert_rule_test:
      - {alertname: StreamFusionDown, eval_time: 20m}
      - alertname: StreamFusionDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: f, severity: critical}
            exp_annotations: &down
              summary: No worker is ready, so nothing is being fused.
              description: Read the workers' logs, and check that they reach Kafka.
          - exp_labels: {job: gone, severity: critical}
            exp_annotations: *down

  - name: Down fires when no worker was ever seen
    alert_rule_test:
      - alertname: StreamFusionDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: *down

  - name: Stalled fires on a hang, and not on one slow batch
    interval: 1m
    input_series:
      - series: stream_fusion_stalled_seconds{job="f", instance="hung"}
        values: 0 0 30+60x5
      - series: stream_fusion_stalled_seconds{job="f", instance="slow"}
        values: 0 0 0 10 70 0 0
    alert_rule_test:
      - {alertname: StreamFusionStalled, eval_time: 2m}
      - alertname: StreamFusionStalled
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: f, instance: hung, severity: critical}
            exp_annotations:
              summary: hung has stopped making progress.
              description: Check Kafka, then the worker's disk. Restarting it loses nothing.

  - name: Gap fires for an hour, also if a restarted worker counts as many as before
    interval: 10m
    input_series:
      - series: stream_fusion_dead_letters_total{job="f", instance="a", reason="gap"}
        values: 1x30
      - series: stream_fusion_process_start_time_seconds{job="f", instance="a"}
        values: 0x11 7200x18
      - series: stream_fusion_dead_letters_total{job="g", instance="b", reason="gap"}
        values: 0x11 1x18
      - series: stream_fusion_dead_letters_total{job="h", instance="c", reason="not_json"}
        values: 0+1x30
    alert_rule_test:
      - {alertname: StreamFusionGap, eval_time: 100m}
      - alertname: StreamFusionGap
        eval_time: 130m
        exp_alerts:
          - exp_labels: {job: f, severity: critical}
            exp_annotations: &gap
              summary: Kafka dropped messages before they were read.
              description: The dead letters name them. Send that data again, and raise the retention.
          - exp_labels: {job: g, severity: critical}
            exp_annotations: *gap
      - {alertname: StreamFusionGap, eval_time: 200m}

  - name: TopicMissing fires after an hour, and not for a topic that comes in time
    interval: 1m
    input_series:
      - series: stream_fusion_missing_topics{job="f", instance="a"}
        values: 1x70
      - series: stream_fusion_missing_topics{job="g", instance="b"}
        values: 1x50 0x20
    alert_rule_test:
      - {alertname: StreamFusionTopicMissing, eval_time: 45m}
      - alertname: StreamFusionTopicMissing
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: f, severity: warning}
            exp_annotations:
              summary: An input topic does not exist.
              description: The workers' logs name it. Check its spelling, and whatever should make it.

  - name: InputProblem fires once for all workers, and not for a suspicion that is ruled out
    interval: 1m
    input_series:
      - series: stream_fusion_input_problems{job="f", instance="a", topic="crm", problem="time_ahead"}
        values: 1x10
      - series: stream_fusion_input_problems{job="f", instance="b", topic="crm", problem="time_ahead"}
        values: 1x10
      - series: stream_fusion_input_problems{job="f", instance="a", topic="crm", problem="field_missing"}
        values: 1x2 0x8
    alert_rule_test:
      - {alertname: StreamFusionInputProblem, eval_time: 2m}
      - alertname: StreamFusionInputProblem
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: f, severity: warning, topic: crm, problem: time_ahead}
            exp_annotations:
              summary: "Results from crm may be wrong: time_ahead."
              description: A worker's log has the details, and docs/reference/alerts.md the remedy.

  - name: ErasureAtRisk fires after an hour, and not for a purge that works on a later try
    interval: 1m
    input_series:
      - series: stream_fusion_erasure_at_risk{job="f", instance="a"}
        values: 1x70
      - series: stream_fusion_erasure_at_risk{job="g", instance="b"}
        values: 1x50 0x20
    alert_rule_test:
      - {alertname: StreamFusionErasureAtRisk, eval_time: 45m}
      - alertname: StreamFusionErasureAtRisk
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: f, severity: warning}
            exp_annotations:
              summary: Erased values may stay in Kafka for longer than the erasure time.
              description: A worker's log names the topic, and what to set.

  - name: RecordsWaiting fires after two days, and not if each run leaves none
    interval: 5m
    input_series:
      - series: stream_fusion_waiting_records{job="f", instance="a"}
        values: 7x300 0 7x300
      - series: stream_fusion_waiting_records{job="nightly", instance="b"}
        values: 7x280 0x5 7x280 0x5 7x30
    alert_rule_test:
      - {alertname: StreamFusionRecordsWaiting, eval_time: 23h}
      - alertname: StreamFusionRecordsWaiting
        eval_time: 49h
        exp_alerts:
          - exp_labels: {job: f, severity: warning}
            exp_annotations:
              summary: For two days, there have been records that are in no entity.
              description: Check that entity resolution runs, covers them, and is sent with send-clusters.

  - name: ValuesLeftOut fires for a column that loses a tenth, and not for a hundredth
    interval: 1m
    input_series:
      - series: stream_fusion_golden_rows_total{job="f", instance="a"}
        values: 0+100x60
      - series: stream_fusion_golden_unfit_total{job="f", instance="a", column="staff"}
        values: 0+10x60
      - series: stream_fusion_golden_unfit_total{job="f", instance="a", column="born"}
        values: 0+1x60
    alert_rule_test:
      - {alertname: StreamFusionValuesLeftOut, eval_time: 10m}
      - alertname: StreamFusionValuesLeftOut
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: f, column: staff, severity: warning}
            exp_annotations:
              summary: Many values do not fit the golden column staff, and are null.
              description: Find the source that sends them, or give the column the type text.

  - name: FallingBehind fires on the workers' sum
    interval: 1m
    input_series:
      - series: stream_fusion_lag_messages{job="f", instance="a", partition="0"}
        values: 0+20x60
      - series: stream_fusion_lag_messages{job="f", instance="b", partition="1"}
        values: 0+20x60
    alert_rule_test:
      - alertname: StreamFusionFallingBehind
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: f, severity: warning}
            exp_annotations:
              summary: 1.8k messages wait, and the backlog is not draining.
              description: If the workers' CPU is busy, add workers. If not, check Kafka and the disks.

  - name: FallingBehind is quiet for bursts, and for a backlog that drains
    interval: 2m
    input_series:
      - series: stream_fusion_lag_messages{job="bursts"}
        values: 0 9000 9000 0 9000 9000 0 9000 9000 0 9000 9000 0 9000 9000 0
      - series: stream_fusion_lag_messages{job="backfill"}
        values: 0 900000-20000x20
    alert_rule_test:
      - {alertname: StreamFusionFallingBehind, eval_time: 20m}
      - {alertname: StreamFusionFallingBehind, eval_time: 22m}
      - {alertname: StreamFusionFallingBehind, eval_time: 30m}

  - name: DeadLetters fires on one letter, even before a first scrape, and ends by itself
    interval: 1m
    input_series:
      - series: stream_fusion_dead_letters_total{job="f", instance="a", reason="not_json"}
        values: 0x20 1x40
      - series: stream_fusion_dead_letters_total{job="f", instance="new", reason="bad_time"}
        values: _x20 3x40
    alert_rule_test:
      - {alertname: StreamFusionDeadLetters, eval_time: 19m}
      - alertname: StreamFusionDeadLetters
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: f, reason: not_json, severity: warning}
            exp_annotations:
              summary: Input is going to the dead-letter topic as not_json.
              description: &letters Each letter gives the cause. Fix the producer, then send the messages again.
          - exp_labels: {job: f, reason: bad_time, severity: warning}
            exp_annotations:
              summary: Input is going to the dead-letter topic as bad_time.
              description: *letters
      - {alertname: StreamFusionDeadLetters, eval_time: 40m}

  - name: ConsensusStale fires on a worker that holds entities, and not on a spare one
    interval: 1m
    input_series:
      - series: stream_fusion_consensus_age_seconds{job="f", instance="stuck"}
        values: 0+60x30
      - series: stream_fusion_lag_messages{job="f", instance="stuck", topic="fusion.internal.entities"}
        values: 0x30
      - series: stream_fusion_consensus_age_seconds{job="f", instance="well"}
        values: 8x30
      - series: stream_fusion_lag_messages{job="f", instance="well", topic="fusion.internal.entities"}
        values: 0x30
      - series: stream_fusion_consensus_age_seconds{job="f", instance="spare"}
        values: 0+60x30
    alert_rule_test:
      - {alertname: StreamFusionConsensusStale, eval_time: 15m}
      - alertname: StreamFusionConsensusStale
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: f, instance: stuck, severity: warning}
            exp_annotations:
              summary: stuck is not judging new facts.
              description: Check that all workers have the same fact model and config, and spare CPU.

  - name: ConfidenceDropping fires on a fall, and not on a low level or a handful of cells
    interval: 1m
    input_series:
      - series: stream_fusion_cell_confidence_count{job="f", attribute="city"}
        values: 0+100x180
      - series: stream_fusion_cell_confidence_sum{job="f", attribute="city"}
        values: 0+95x120 11470+70x59
      - series: stream_fusion_cell_confidence_count{job="f", attribute="always low"}
        values: 0+100x180
      - series: stream_fusion_cell_confidence_sum{job="f", attribute="always low"}
        values: 0+60x180
      - series: stream_fusion_cell_confidence_count{job="f", attribute="rare"}
        values: 0+2x180
      - series: stream_fusion_cell_confidence_sum{job="f", attribute="rare"}
        values: 0+2x120 241+1x59
    alert_rule_test:
      - {alertname: StreamFusionConfidenceDropping, eval_time: 120m}
      - alertname: StreamFusionConfidenceDropping
        eval_time: 155m
        exp_alerts:
          - exp_labels: {job: f, attribute: city, severity: warning}
            exp_annotations:
              summary: Confidence in city is over 10 points below the day's.
              description: Look on the data dashboard for a source that changed, or for a new model.

  - name: SourceHeld fires once for all workers, and only on a hold's first day
    interval: 5m
    input_series:
      - series: stream_fusion_hold_changes{job="f", instance="a", id="h1", source="erp", attributes="limit", from="Monday", until="Tuesday", state="open", reason="Cents."}
        values: _ _ 250x310
      - series: stream_fusion_hold_changes{job="f", instance="b", id="h1", source="erp", attributes="limit", from="Monday", until="Tuesday", state="open", reason="Cents."}
        values: _ _ 250x310
    alert_rule_test:
      - {alertname: StreamFusionSourceHeld, eval_time: 5m}
      - alertname: StreamFusionSourceHeld
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: f, id: h1, source: erp, attributes: limit, from: Monday, until: Tuesday, state: open, reason: Cents., severity: warning}
            exp_annotations:
              summary: The hold h1 (open) covers about 250 changes by erp to limit, from Monday until Tuesday.
              description: Cents. Repair the source or, if the changes are real, release the hold.
      - {alertname: StreamFusionSourceHeld, eval_time: 25h}

  - name: MassDeletes fires on a burst, and not for a source that deleted as much the hour before
    interval: 5m
    input_series:
      - series: stream_fusion_mass_deletes{job="f", instance="a", source="erp"}
        values: 0x24 1x6
      - series: stream_fusion_deletes_total{job="f", instance="a", source="erp"}
        values: 0+1x24 5000x6
      - series: stream_fusion_mass_deletes{job="f", instance="a", source="queue"}
        values: 0x24 1x6
      - series: stream_fusion_deletes_total{job="f", instance="a", source="queue"}
        values: 0+500x31
    alert_rule_test:
      - {alertname: StreamFusionMassDeletes, eval_time: 100m}
      - alertname: StreamFusionMassDeletes
        eval_time: 130m
        exp_alerts:
          - exp_labels: {job: f, source: erp, severity: warning}
            exp_annotations:
              summary: erp has deleted far more records than usual.
              description: Deletes are never held. If this was a mistake, send those records again.

  - name: ModelChanged fires for an hour, and not for a model that a worker was given
    interval: 5m
    input_series:
      - series: stream_fusion_model_change_time_seconds{job="f", instance="a", kind="record", id="m2", action="trained", reason="A source is new."}
        values: 0x20
      - series: stream_fusion_model_change_time_seconds{job="f", instance="a", kind="fact", id="m1", action="given", reason="Started."}
        values: 0x20
    alert_rule_test:
      - alertname: StreamFusionModelChanged
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: f, kind: record, id: m2, action: trained, reason: A source is new., severity: info}
            exp_annotations:
              summary: The record model m2 was trained.
              description: A source is new. See `stream-fusion models list`.
      - {alertname: StreamFusionModelChanged, eval_time: 70m}

  - name: IndexBehind fires on a lag that lasts, and not on a short one
    interval: 1m
    input_series:
      - series: stream_fusion_index_lag_seconds{job="f", instance="stuck"}
        values: 0+60x30
      - series: stream_fusion_index_lag_seconds{job="f", instance="rebuilt"}
        values: 0+60x8 1x21
    alert_rule_test:
      - {alertname: StreamFusionIndexBehind, eval_time: 10m}
      - alertname: StreamFusionIndexBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: f, instance: stuck, severity: warning}
            exp_annotations:
              summary: The API and pages of stuck show old data.
              description: Check that the server reaches Kafka, and has spare CPU and disk.

  - name: ServerDown fires when the last server goes, and not for a restart or a job without one
    interval: 1m
    input_series:
      - series: stream_fusion_index_lag_seconds{job="f", instance="a"}
        values: 1x5 stale
      - series: stream_fusion_index_lag_seconds{job="f", instance="b"}
        values: 1x20 stale
      - series: stream_fusion_index_lag_seconds{job="restarted", instance="c"}
        values: 1x26 stale _ _ _ 1x5
      - series: stream_fusion_ready{job="workers", instance="d"}
        values: 1x35
    alert_rule_test:
      - {alertname: StreamFusionServerDown, eval_time: 20m}
      - alertname: StreamFusionServerDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: f, severity: warning}
            exp_annotations:
              summary: No server answers, so the API and the pages are down.
              description: Read the server's log. The workers are not affected.
