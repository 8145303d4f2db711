# Two replicas on one Redis, with a trace collector, Prometheus and Grafana. docs/deploying.md has the commands.
name: fairlane

x-gateway: &gateway
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  environment:
    FAIRLANE_REDIS_URL: redis://redis:6379/0
    FAIRLANE_ADMIN_LISTEN: 0.0.0.0:8081
    FAIRLANE_ADMIN_TOKEN: ${FAIRLANE_ADMIN_TOKEN:?set it to the output of openssl rand -hex 32}
    FAIRLANE_VIEWER_TOKEN: ${FAIRLANE_VIEWER_TOKEN:?set it to the output of openssl rand -hex 32}
    OPENAI_API_KEY: ${OPENAI_API_KEY:?set it to the key of the provider}
    OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
    OTEL_TRACES_SAMPLER: parentbased_traceidratio
    OTEL_TRACES_SAMPLER_ARG: "0.1"
  volumes:
    - ./policy:/etc/fairlane:ro # the folder, since a mounted file would not follow an editor's rename
  networks: [default, ledger]
  depends_on:
    redis: {condition: service_healthy}
  stop_grace_period: 630s # the policy's drain, and 30 s to flush
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped

services:
  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]

  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8090:8080", "127.0.0.1:8091:8081"]

  redis:
    image: redis:7.4-alpine
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: [redis:/data]
    networks: [ledger]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30
    restart: unless-stopped

  collector:
    image: otel/opentelemetry-collector:0.120.0
    command: [--config=/etc/collector.yaml]
    volumes: [./collector.yaml:/etc/collector.yaml:ro]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    secrets: [viewer_token]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_ADMIN_PASSWORD: ${FAIRLANE_VIEWER_TOKEN}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fairlane.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ../grafana/fairlane.json:/etc/grafana/dashboards/fairlane.json:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

networks:
  ledger: {internal: true} # Redis has no password, so only the gateways may reach it

volumes:
  redis:
  prometheus:

secrets:
  viewer_token: {environment: FAIRLANE_VIEWER_TOKEN}
