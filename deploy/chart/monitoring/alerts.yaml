# A Prometheus rule file for one installation of Tutti. docs/operations.md says what to do about each alert.
groups:
  - name: tutti
    rules:
      - alert: TuttiNoLeader
        expr: absent(tutti_leader == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of Tutti is scheduling, or none is being scraped.
          runbook_url: docs/operations.md#tuttinoleader

      - alert: TuttiSeveralLeaders
        expr: sum(tutti_leader) > 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} replicas of Tutti are scheduling at once."
          runbook_url: docs/operations.md#tuttiseveralleaders

      - alert: TuttiLoopStuck
        expr: max by (instance) (max_over_time(tutti_loop_age_seconds[10m])) > 30
        labels: {severity: critical}
        annotations:
          summary: The loop of {{ $labels.instance }} has stood still for {{ $value | humanizeDuration }}.
          runbook_url: docs/operations.md#tuttiloopstuck

      - alert: TuttiNotReady
        expr: max by (instance) (tutti_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The replica {{ $labels.instance }} is not ready.
          runbook_url: docs/operations.md#tuttinotready

      - alert: TuttiWatchStale
        expr: count by (instance) (tutti_watch_synced == 0 or tutti_watch_age_seconds > 150)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The replica {{ $labels.instance }} has no current view of {{ $value }} of the kinds that it watches.
          runbook_url: docs/operations.md#tuttiwatchstale

      - alert: TuttiSlowDecisions
        expr: sum(rate(tutti_step_duration_seconds_sum[5m])) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tutti spends {{ $value | humanizePercentage }} of its time deciding, and may be falling behind.
          runbook_url: docs/operations.md#tuttislowdecisions

      - alert: TuttiBindsFailing
        expr: sum(rate(tutti_binds_total{result=~"refused|unknown"}[15m])) / sum(rate(tutti_binds_total[15m])) > 0.1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of Tutti's binds fail."
          runbook_url: docs/operations.md#tuttibindsfailing

      - alert: TuttiWritesRefused
        expr: sum by (action) (rate(tutti_writes_total{result="refused"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps refusing Tutti's writes of the kind {{ $labels.action }}.
          runbook_url: docs/operations.md#tuttiwritesrefused

      - alert: TuttiThrottled
        expr: sum(rate(tutti_api_requests_total{code="429"}[5m])) / sum(rate(tutti_api_requests_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server answers {{ $value | humanizePercentage }} of Tutti's requests with 429.
          runbook_url: docs/operations.md#tuttithrottled

      - alert: TuttiGangStuckPartial
        expr: max by (state) (tutti_oldest_partial_gang_seconds{state=~"binding|replacing|evicting"}) > 600
        labels: {severity: critical}
        annotations:
          summary: A gang has been partial, and {{ $labels.state }}, for {{ $value | humanizeDuration }}.
          runbook_url: docs/operations.md#tuttigangstuckpartial

      - alert: TuttiGangBelowMinimum
        expr: max(tutti_oldest_partial_gang_seconds{state="running_on"}) > 3600
        labels: {severity: warning}
        annotations:
          summary: A gang has run below its minimum for {{ $value | humanizeDuration }}.
          runbook_url: docs/operations.md#tuttigangbelowminimum

      - alert: TuttiRollbacks
        expr: sum by (cause) (increase(tutti_rollbacks_total[1h])) > 4.5
        labels: {severity: warning}
        annotations:
          summary: Gangs were rolled back five times or more in an hour, for {{ $labels.cause }}.
          runbook_url: docs/operations.md#tuttirollbacks

      - alert: TuttiWorkLost
        expr: sum(rate(tutti_lost_gpu_seconds_total{cause!~"Hero|TimeUp"}[6h])) / sum(tutti_gpus) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Evictions have cost {{ $value | humanizePercentage }} of the cluster's GPU time in 6 hours.
          runbook_url: docs/operations.md#tuttiworklost

      - alert: TuttiLongWait
        expr: |
          max by (queue_kind, queue) (
            tutti_oldest_wait_seconds{reason=~"AwaitingPreemption|QuotaExceeded|BehindInQueue|SearchLimit|NoTopologyFit|NoFit"}
          ) > 86400
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A gang in {{ $labels.queue_kind }} {{ $labels.queue }} has waited for {{ $value | humanizeDuration }}.
          runbook_url: docs/operations.md#tuttilongwait

      - alert: TuttiQueueInactive
        expr: sum by (queue_kind, queue) (tutti_gangs{state="waiting"}) > 0 and on (queue_kind, queue) tutti_queue_active == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Gangs wait in {{ $labels.queue_kind }} {{ $labels.queue }}, which is stopped, closed or faulty.
          runbook_url: docs/operations.md#tuttiqueueinactive

      - alert: TuttiGpusIdle
        expr: |
          sum by (resource) (tutti_gpus{state="idle"}) / sum by (resource) (tutti_gpus) > 0.25
          and on () sum(tutti_waiting_gangs{reason=~"BehindInQueue|SearchLimit|NoTopologyFit|NoFit"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.resource }} is idle while gangs wait for room."
          runbook_url: docs/operations.md#tuttigpusidle

      - alert: TuttiGpusHeld
        expr: sum by (resource) (tutti_gpus{state=~"held_for_gang|held_for_starving"}) / sum by (resource) (tutti_gpus) > 0.25
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.resource }} is held, and runs nothing."
          runbook_url: docs/operations.md#tuttigpusheld

      - alert: TuttiHeroBlocked
        expr: max by (policy) (tutti_hero_phase{phase="Blocked"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The HeroPolicy {{ $labels.policy }} is faulty, or its hero has no plan.
          runbook_url: docs/operations.md#tuttiheroblocked

      - alert: TuttiHeroRecovering
        expr: max by (policy) (tutti_hero_phase{phase="Recovering"}) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The hero of {{ $labels.policy }} lacks pods, and its nodes are kept for it.
          runbook_url: docs/operations.md#tuttiherorecovering
