# Three sites in a row, field > relay > control, with their traces and metrics. See docs/deployment.md.
name: weir

x-locked: &locked
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-site: &site
  <<: *locked
  image: weir:local
  pull_policy: never
  read_only: true
  depends_on:
    setup: {condition: service_completed_successfully}
  # A node gives its links 7 s to empty.
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8422/healthz"]
    interval: 10s

x-export: &export
  OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
  OTEL_METRIC_EXPORT_INTERVAL: "10000"

services:
  # Builds the image, and gives each site a volume with its own creds and configuration.
  setup:
    <<: *locked
    image: weir:local
    pull_policy: build
    build: {context: ../.., dockerfile: deployments/Containerfile}
    restart: "no"
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    network_mode: none
    entrypoint: [sh, /sites/setup.sh, /volumes, "10001:10001"]
    environment:
      FIELD_PASSWORD: ${FIELD_PASSWORD:?set it in .env}
      RELAY_PASSWORD: ${RELAY_PASSWORD:?set it in .env}
      CONTROL_PASSWORD: ${CONTROL_PASSWORD:?set it in .env}
    volumes:
      - ./sites:/sites:ro
      - authority:/volumes/authority
      - field-config:/volumes/field
      - relay-config:/volumes/relay
      - control-config:/volumes/control

  # NATS_USER and NATS_PASSWORD are for `docker compose exec SITE weir …`.
  field:
    <<: *site
    environment: {<<: *export, NATS_USER: plc, NATS_PASSWORD: "${FIELD_PASSWORD}"}
    volumes: ["field-config:/etc/weir:ro", "field-store:/var/lib/weir"]
    networks: [uplink]
    ports: ["127.0.0.1:4223:4222"]

  relay:
    <<: *site
    environment: {<<: *export, NATS_USER: carrier, NATS_PASSWORD: "${RELAY_PASSWORD}"}
    volumes: ["relay-config:/etc/weir:ro", "relay-store:/var/lib/weir"]
    networks: [uplink, backbone]

  control:
    <<: *site
    environment: {<<: *export, NATS_USER: panel, NATS_PASSWORD: "${CONTROL_PASSWORD}"}
    volumes: ["control-config:/etc/weir:ro", "control-store:/var/lib/weir"]
    networks: [backbone]
    ports: ["127.0.0.1:4222:4222", "127.0.0.1:8422:8422"]

  collector:
    <<: *locked
    image: otel/opentelemetry-collector:0.165.0
    command: [--config, /etc/collector.yaml]
    read_only: true
    volumes: ["./collector.yaml:/etc/collector.yaml:ro"]
    networks: [uplink, backbone, monitoring]

  jaeger:
    <<: *locked
    image: jaegertracing/jaeger:2.12.0
    networks: [monitoring]
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    <<: *locked
    image: prom/prometheus:v3.5.0
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    networks: [monitoring]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *locked
    image: grafana/grafana:12.3.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/weir.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes: ["./grafana:/etc/grafana/provisioning:ro", "grafana:/var/lib/grafana"]
    networks: [monitoring]
    ports: ["127.0.0.1:3000:3000"]

networks:
  uplink:
  backbone:
  monitoring:

volumes:
  authority:
  field-config:
  field-store:
  relay-config:
  relay-store:
  control-config:
  control-store:
  prometheus:
  grafana:
