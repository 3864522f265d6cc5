# For `promtool test rules`. The node ill has every fault, and the node well has none.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'weir_uptime_seconds{instance="ill"}', values: 0 60 stale}
      - {series: 'weir_uptime_seconds{instance="well"}', values: 0+60x20}
      - {series: 'weir_link_up{instance="ill", peer="relay"}', values: 1 0x20}
      - {series: 'weir_link_up{instance="well", peer="relay"}', values: 1x20}
      - {series: 'weir_routes{instance="ill"}', values: 2 0x20}
      - {series: 'weir_routes{instance="well"}', values: 0x20}
      - {series: 'weir_delivery_latency_seconds_bucket{instance="ill", priority="9", le="1"}', values: 0+90x20}
      - {series: 'weir_delivery_latency_seconds_bucket{instance="ill", priority="9", le="2.5"}', values: 0+100x20}
      - {series: 'weir_delivery_latency_seconds_bucket{instance="ill", priority="9", le="+Inf"}', values: 0+100x20}
      - {series: 'weir_delivery_latency_seconds_bucket{instance="well", priority="9", le="1"}', values: 0+100x20}
      - {series: 'weir_delivery_latency_seconds_bucket{instance="well", priority="9", le="+Inf"}', values: 0+100x20}
      - {series: 'weir_queue_age_seconds{instance="ill", peer="relay", priority="9"}', values: 3x20}
      - {series: 'weir_queue_age_seconds{instance="well", peer="relay", priority="1"}', values: 30x20}
      - {series: 'weir_events_dropped_total{instance="ill", reason="shed"}', values: 0+10x20}
      - {series: 'weir_events_dropped_total{instance="well", reason="superseded"}', values: 0+10x20}
      - {series: 'weir_events_dropped_total{instance="well", reason="shed"}', values: 0x12 5x8}
      - {series: 'weir_store_used_bytes{instance="ill"}', values: 90x20}
      - {series: 'weir_store_quota_bytes{instance="ill"}', values: 100x20}
      - {series: 'weir_store_used_bytes{instance="well"}', values: 70x20}
      - {series: 'weir_store_quota_bytes{instance="well"}', values: 100x20}
      - {series: 'weir_creds_remaining_seconds{instance="ill"}', values: 2500000x20}
      - {series: 'weir_creds_remaining_seconds{instance="well"}', values: 2700000x20}
      - {series: 'weir_problems{instance="ill"}', values: 1x20}
      - {series: 'weir_problems{instance="well"}', values: 0x20}
      - {series: 'weir_pool_workers{instance="ill", pool="render", state="down"}', values: 1x20}
      - {series: 'weir_pool_workers{instance="well", pool="render", state="busy"}', values: 4x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="WeirNodeSilent", instance="ill"}', value: 1}
          - {labels: '{alertname="WeirLinkDown", instance="ill"}', value: 1}
          - {labels: '{alertname="WeirNodeCutOff", instance="ill"}', value: 1}
          - {labels: '{alertname="WeirAlarmsSlow", instance="ill"}', value: 1}
          - {labels: '{alertname="WeirAlarmsWaiting", instance="ill"}', value: 1}
          - {labels: '{alertname="WeirEventsDropped", instance="ill"}', value: 1}
          - {labels: '{alertname="WeirStoreFilling", instance="ill"}', value: 1}
          - {labels: '{alertname="WeirCredsExpiring", instance="ill"}', value: 1}
          - {labels: '{alertname="WeirProblem", instance="ill"}', value: 1}
          - {labels: '{alertname="WeirWorkersDown", instance="ill"}', value: 1}
