receivers:
  otlp:
    protocols:
      http: {endpoint: "0.0.0.0:4318"}

processors:
  memory_limiter: {check_interval: 1s, limit_mib: 400}
  batch: {}

exporters:
  otlp_http/jaeger:
    endpoint: http://jaeger:4318
  prometheus:
    endpoint: 0.0.0.0:8889
    # A node that has gone silent is no longer shown with its last values.
    metric_expiration: 1m

service:
  pipelines:
    traces: {receivers: [otlp], processors: [memory_limiter, batch], exporters: [otlp_http/jaeger]}
    metrics: {receivers: [otlp], processors: [memory_limiter, batch], exporters: [prometheus]}
