global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: collector
    # The collector gives each node's name as the label instance.
    honor_labels: true
    static_configs:
      - targets: ["collector:8889"]
