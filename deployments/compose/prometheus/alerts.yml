groups:
  - name: weir
    rules:
      - alert: WeirNodeSilent
        expr: max by (instance) (max_over_time(weir_uptime_seconds[1d])) unless max by (instance) (weir_uptime_seconds)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Node {{ $labels.instance }} sends no metrics. It is down, or cut off from the collector.
      - alert: WeirLinkDown
        expr: weir_link_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.instance }} has lost its link to {{ $labels.peer }}.
      - alert: WeirNodeCutOff
        expr: weir_routes == 0 and max_over_time(weir_routes[1d]) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Node {{ $labels.instance }} has no route to any other.
      - alert: WeirAlarmsSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(weir_delivery_latency_seconds_bucket{priority="9"}[5m]))) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Alarms take over a second to reach node {{ $labels.instance }}. Run weir trace.
      - alert: WeirAlarmsWaiting
        expr: weir_queue_age_seconds{priority="9"} > 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Alarms wait at node {{ $labels.instance }} for the link to {{ $labels.peer }}.
      - alert: WeirEventsDropped
        expr: rate(weir_events_dropped_total{reason!="superseded"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.instance }} keeps dropping events as {{ $labels.reason }}. Run weir trace.
      - alert: WeirStoreFilling
        expr: weir_store_used_bytes / weir_store_quota_bytes > 0.8
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The store of node {{ $labels.instance }} is over 80% full. Run weir sub ls to see for whom it keeps events.
      - alert: WeirCredsExpiring
        expr: weir_creds_remaining_seconds < 30 * 86400
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The certificate of node {{ $labels.instance }} ends within 30 days. Run weir keys renew.
      - alert: WeirProblem
        expr: weir_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.instance }} has a problem. Run weir status there.
      - alert: WeirWorkersDown
        expr: weir_pool_workers{state="down"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} at node {{ $labels.instance }} has workers that do not start. Run weir pools.
