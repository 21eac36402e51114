# For `promtool test rules`. Series have one sample a minute. A check without `exp_samples` expects no alert.
rule_files: [../../deploy/chart/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: "TuttiNoLeader: a quick failover, and then only a standby"
    interval: 1m
    input_series:
      - {series: 'tutti_leader{instance="a"}', values: 1x5 stale}
      - {series: 'tutti_leader{instance="b"}', values: 0x6 1x10 0x10 1x5}
    promql_expr_test:
      - eval_time: 7m
        expr: &TuttiNoLeader 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiNoLeader", alertstate="firing"})'
      - {eval_time: 17m, expr: *TuttiNoLeader}
      - {eval_time: 25m, expr: *TuttiNoLeader, exp_samples: [{labels: '{severity="critical"}', value: 1}]}
      - {eval_time: 31m, expr: *TuttiNoLeader}

  - name: "TuttiSeveralLeaders: scrapes that overlap in a failover, and then two schedulers"
    interval: 1m
    input_series:
      - {series: 'tutti_leader{instance="a"}', values: 1x5 0x5 1x10}
      - {series: 'tutti_leader{instance="b"}', values: 0x4 1x20}
    promql_expr_test:
      - eval_time: 5m
        expr: &TuttiSeveralLeaders 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiSeveralLeaders", alertstate="firing"})'
      - {eval_time: 11m, expr: *TuttiSeveralLeaders}
      - {eval_time: 18m, expr: *TuttiSeveralLeaders, exp_samples: [{labels: '{severity="critical"}', value: 1}]}

  - name: "TuttiLoopStuck: one scrape is enough, since the kubelet soon restarts it"
    interval: 1m
    input_series:
      - {series: 'tutti_loop_age_seconds{instance="a"}', values: 4x5 70 1x20}
      - {series: 'tutti_loop_age_seconds{instance="b"}', values: 25x30}
    promql_expr_test:
      - eval_time: 5m
        expr: &TuttiLoopStuck 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiLoopStuck", alertstate="firing"})'
      - {eval_time: 9m, expr: *TuttiLoopStuck, exp_samples: [{labels: '{severity="critical", instance="a"}', value: 1}]}
      - {eval_time: 20m, expr: *TuttiLoopStuck}

  - name: "TuttiNotReady: a slow start, and a replica that never starts"
    interval: 1m
    input_series:
      - {series: 'tutti_ready{instance="a"}', values: 0x5 1x20}
      - {series: 'tutti_ready{instance="b"}', values: 0x25}
    promql_expr_test:
      - eval_time: 5m
        expr: &TuttiNotReady 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiNotReady", alertstate="firing"})'
      - {eval_time: 15m, expr: *TuttiNotReady, exp_samples: [{labels: '{severity="warning", instance="b"}', value: 1}]}

  - name: "TuttiWatchStale: a list that keeps failing, beside one that soon works"
    interval: 1m
    input_series:
      - {series: 'tutti_watch_synced{instance="a", kind="Pod"}', values: 1x5 0x10 1x5}
      - {series: 'tutti_watch_synced{instance="b", kind="Pod"}', values: 1x10 0x2 1x10}
      - {series: 'tutti_watch_age_seconds{instance="b", kind="Pod"}', values: 60x25}
    promql_expr_test:
      - eval_time: 8m
        expr: &TuttiWatchStale 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiWatchStale", alertstate="firing"})'
      - {eval_time: 13m, expr: *TuttiWatchStale, exp_samples: [{labels: '{severity="critical", instance="a"}', value: 1}]}
      - {eval_time: 19m, expr: *TuttiWatchStale}

  - name: "TuttiWatchStale: a watch that is silent"
    interval: 1m
    input_series:
      - {series: 'tutti_watch_synced{instance="a", kind="Pod"}', values: 1x15}
      - {series: 'tutti_watch_age_seconds{instance="a", kind="Pod"}', values: 0+60x15}
    promql_expr_test:
      - eval_time: 2m
        expr: &TuttiWatchStale2 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiWatchStale", alertstate="firing"})'
      - {eval_time: 10m, expr: *TuttiWatchStale2, exp_samples: [{labels: '{severity="critical", instance="a"}', value: 1}]}

  - name: "TuttiSlowDecisions: half of the time, and then nearly all"
    interval: 1m
    input_series:
      - {series: 'tutti_step_duration_seconds_sum', values: 0+30x30 957+57x30}
    promql_expr_test:
      - eval_time: 30m
        expr: &TuttiSlowDecisions 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiSlowDecisions", alertstate="firing"})'
      - {eval_time: 40m, expr: *TuttiSlowDecisions}
      - {eval_time: 55m, expr: *TuttiSlowDecisions, exp_samples: [{labels: '{severity="warning"}', value: 1}]}

  - name: "TuttiBindsFailing: conflicts and one burst of errors, and then a steady stream"
    interval: 1m
    input_series:
      - {series: 'tutti_binds_total{result="done"}', values: 0+10x90}
      - {series: 'tutti_binds_total{result="stale"}', values: 0+10x90}
      - {series: 'tutti_binds_total{result="unknown"}', values: 0x4 500x85}
      - {series: 'tutti_binds_total{result="refused"}', values: 0x40 10+10x50}
    promql_expr_test:
      - eval_time: 19m
        expr: &TuttiBindsFailing 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiBindsFailing", alertstate="firing"})'
      - {eval_time: 30m, expr: *TuttiBindsFailing}
      - {eval_time: 80m, expr: *TuttiBindsFailing, exp_samples: [{labels: '{severity="warning"}', value: 1}]}

  - name: "TuttiWritesRefused: one refusal of an Event, and every suspension"
    interval: 1m
    input_series:
      - {series: 'tutti_writes_total{action="event", result="refused"}', values: 0x15 1x15}
      - {series: 'tutti_writes_total{action="status", result="stale"}', values: 0+5x30}
      - {series: 'tutti_writes_total{action="suspend", result="refused"}', values: 0+6x30}
    promql_expr_test:
      - eval_time: 10m
        expr: &TuttiWritesRefused 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiWritesRefused", alertstate="firing"})'
      - {eval_time: 19m, expr: *TuttiWritesRefused, exp_samples: [{labels: '{severity="warning", action="suspend"}', value: 1}]}

  - name: "TuttiThrottled: one request in a hundred, and then a third"
    interval: 1m
    input_series:
      - {series: 'tutti_api_requests_total{method="GET", code="200"}', values: 0+100x60}
      - {series: 'tutti_api_requests_total{method="POST", code="429"}', values: 0+1x30 80+50x30}
    promql_expr_test:
      - eval_time: 30m
        expr: &TuttiThrottled 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiThrottled", alertstate="firing"})'
      - {eval_time: 55m, expr: *TuttiThrottled, exp_samples: [{labels: '{severity="warning"}', value: 1}]}

  - name: "TuttiGangStuckPartial: a rollback that never ends, beside a hero that recovers"
    interval: 1m
    input_series:
      - {series: 'tutti_oldest_partial_gang_seconds{state="evicting"}', values: 0+60x15 0x5}
      - {series: 'tutti_oldest_partial_gang_seconds{state="binding"}', values: 55x20}
      - {series: 'tutti_oldest_partial_gang_seconds{state="recovering"}', values: 0+60x20}
    promql_expr_test:
      - eval_time: 9m
        expr: &TuttiGangStuckPartial 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiGangStuckPartial", alertstate="firing"})'
      - {eval_time: 12m, expr: *TuttiGangStuckPartial, exp_samples: [{labels: '{severity="critical", state="evicting"}', value: 1}]}
      - {eval_time: 18m, expr: *TuttiGangStuckPartial}

  - name: "TuttiGangBelowMinimum: a gang runs on for over an hour"
    interval: 1m
    input_series:
      - {series: 'tutti_oldest_partial_gang_seconds{state="running_on"}', values: 0+60x70}
      - {series: 'tutti_oldest_partial_gang_seconds{state="recovering"}', values: 5000x70}
    promql_expr_test:
      - eval_time: 59m
        expr: &TuttiGangBelowMinimum 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiGangBelowMinimum", alertstate="firing"})'
      - {eval_time: 65m, expr: *TuttiGangBelowMinimum, exp_samples: [{labels: '{severity="warning"}', value: 1}]}

  - name: "TuttiRollbacks: two lost members, and binds that fail again and again"
    interval: 1m
    input_series:
      - {series: 'tutti_rollbacks_total{cause="MemberLost"}', values: 0x70 2x100}
      - {series: 'tutti_rollbacks_total{cause="BindFailed"}', values: 0x70 3x10 5x90}
    promql_expr_test:
      - eval_time: 75m
        expr: &TuttiRollbacks 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiRollbacks", alertstate="firing"})'
      - {eval_time: 90m, expr: *TuttiRollbacks, exp_samples: [{labels: '{severity="warning", cause="BindFailed"}', value: 1}]}
      - {eval_time: 160m, expr: *TuttiRollbacks}

  - name: "TuttiWorkLost: a hero's victims, and then a sixth of 100 GPUs for 6 hours"
    interval: 1m
    input_series:
      - {series: 'tutti_gpus{state="used"}', values: 100x500}
      - {series: 'tutti_lost_gpu_seconds_total{cause="Hero"}', values: 0x370 900000x130}
      - {series: 'tutti_lost_gpu_seconds_total{cause="Preempted"}', values: 0x420 360000x80}
    promql_expr_test:
      - eval_time: 410m
        expr: &TuttiWorkLost 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiWorkLost", alertstate="firing"})'
      - {eval_time: 450m, expr: *TuttiWorkLost, exp_samples: [{labels: '{severity="warning"}', value: 1}]}

  - name: "TuttiLongWait: a day for quota, beside a week for a user's mistake"
    interval: 1m
    input_series:
      - {series: 'tutti_oldest_wait_seconds{queue_kind="ClusterQueue", queue="a", reason="QuotaExceeded"}', values: 85000+60x60}
      - {series: 'tutti_oldest_wait_seconds{queue_kind="ClusterQueue", queue="b", reason="NeverFits"}', values: 604800+60x60}
    promql_expr_test:
      - eval_time: 20m
        expr: &TuttiLongWait 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiLongWait", alertstate="firing"})'
      - {eval_time: 50m, expr: *TuttiLongWait, exp_samples: [{labels: '{severity="info", queue_kind="ClusterQueue", queue="a"}', value: 1}]}

  - name: "TuttiQueueInactive: only the queue that is inactive and has gangs"
    interval: 1m
    input_series:
      - {series: 'tutti_queue_active{queue_kind="ClusterQueue", queue="a"}', values: 0x40}
      - {series: 'tutti_gangs{queue_kind="ClusterQueue", queue="a", state="waiting"}', values: 2x40}
      - {series: 'tutti_queue_active{queue_kind="Queue", queue="a"}', values: 1x40}
      - {series: 'tutti_gangs{queue_kind="Queue", queue="a", state="waiting"}', values: 2x40}
      - {series: 'tutti_queue_active{queue_kind="ClusterQueue", queue="b"}', values: 0x40}
      - {series: 'tutti_gangs{queue_kind="ClusterQueue", queue="b", state="waiting"}', values: 0x40}
    promql_expr_test:
      - eval_time: 20m
        expr: &TuttiQueueInactive 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiQueueInactive", alertstate="firing"})'
      - {eval_time: 35m, expr: *TuttiQueueInactive, exp_samples: [{labels: '{severity="warning", queue_kind="ClusterQueue", queue="a"}', value: 1}]}

  - name: "TuttiGpusIdle: gangs wait for quota, and then for room"
    interval: 1m
    input_series:
      - {series: 'tutti_gpus{resource="nvidia.com/gpu", state="idle"}', values: 40x150}
      - {series: 'tutti_gpus{resource="nvidia.com/gpu", state="used"}', values: 60x150}
      - {series: 'tutti_gpus{resource="amd.com/gpu", state="idle"}', values: 1x150}
      - {series: 'tutti_gpus{resource="amd.com/gpu", state="used"}', values: 7x150}
      - {series: 'tutti_waiting_gangs{reason="QuotaExceeded"}', values: 3x150}
      - {series: 'tutti_waiting_gangs{reason="NoFit"}', values: _x75 1x75}
    promql_expr_test:
      - eval_time: 70m
        expr: &TuttiGpusIdle 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiGpusIdle", alertstate="firing"})'
      - {eval_time: 140m, expr: *TuttiGpusIdle, exp_samples: [{labels: '{severity="info", resource="nvidia.com/gpu"}', value: 1}]}

  - name: "TuttiGpusHeld: for a hero, and then for a starving gang"
    interval: 1m
    input_series:
      - {series: 'tutti_gpus{resource="nvidia.com/gpu", state="held_for_hero"}', values: 40x130 0x130}
      - {series: 'tutti_gpus{resource="nvidia.com/gpu", state="held_for_starving"}', values: 0x130 40x130}
      - {series: 'tutti_gpus{resource="nvidia.com/gpu", state="used"}', values: 60x260}
    promql_expr_test:
      - eval_time: 125m
        expr: &TuttiGpusHeld 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiGpusHeld", alertstate="firing"})'
      - {eval_time: 200m, expr: *TuttiGpusHeld}
      - {eval_time: 255m, expr: *TuttiGpusHeld, exp_samples: [{labels: '{severity="warning", resource="nvidia.com/gpu"}', value: 1}]}

  - name: "TuttiHeroBlocked: one of two policies"
    interval: 1m
    input_series:
      - {series: 'tutti_hero_phase{policy="a", phase="Blocked"}', values: 1x20 0x5}
      - {series: 'tutti_hero_phase{policy="b", phase="Blocked"}', values: 0x25}
      - {series: 'tutti_hero_phase{policy="b", phase="Draining"}', values: 1x25}
    promql_expr_test:
      - eval_time: 10m
        expr: &TuttiHeroBlocked 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiHeroBlocked", alertstate="firing"})'
      - {eval_time: 18m, expr: *TuttiHeroBlocked, exp_samples: [{labels: '{severity="warning", policy="a"}', value: 1}]}
      - {eval_time: 23m, expr: *TuttiHeroBlocked}

  - name: "TuttiHeroRecovering: a spare takes over, and later nothing does"
    interval: 1m
    input_series:
      - {series: 'tutti_hero_phase{policy="a", phase="Recovering"}', values: 1x3 0x10 1x15}
      - {series: 'tutti_hero_phase{policy="a", phase="Running"}', values: 0x3 1x10 0x15}
    promql_expr_test:
      - eval_time: 3m
        expr: &TuttiHeroRecovering 'sum without (alertname, alertstate) (ALERTS{alertname="TuttiHeroRecovering", alertstate="firing"})'
      - {eval_time: 14m, expr: *TuttiHeroRecovering}
      - {eval_time: 27m, expr: *TuttiHeroRecovering, exp_samples: [{labels: '{severity="critical", policy="a"}', value: 1}]}
