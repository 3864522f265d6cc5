apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    # manageAlerts lists Prometheus's rules, and their state, under Alerting.
    jsonData: {timeInterval: 10s, manageAlerts: true}
  - name: Jaeger
    uid: jaeger
    type: jaeger
    access: proxy
    url: http://jaeger:16686
