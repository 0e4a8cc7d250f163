# The whole stack on one machine: docker compose -f deployments/compose/compose.yaml up --build
# Every port is published on loopback only, because the passwords here are public. docs/deploy.md is the guide.
name: webhooks

services:
  webhooks:
    build: ../..
    restart: unless-stopped
    env_file:
      - webhooks.env
      - { path: .env, required: false } # your own routes and secrets, which Git ignores
    environment:
      WEBHOOKS_AMQP_URL: amqp://webhooks:${RABBITMQ_PASSWORD:-local-only}@rabbitmq:5672/
      WEBHOOKS_STORE_URL: postgres://webhooks:${POSTGRES_PASSWORD:-local-only}@postgres:5432/webhooks
    ports: ["127.0.0.1:8080:8080"]
    read_only: true
    cap_drop: [ALL]
    # Docker's own 10 s would kill attempts that WEBHOOKS_SHUTDOWN_GRACE lets finish.
    stop_grace_period: 45s
    depends_on:
      rabbitmq: { condition: service_healthy }
      postgres: { condition: service_healthy }

  # Stands in for your service, and answers 200.
  downstream:
    image: traefik/whoami:v1.11
    command: [--verbose]

  rabbitmq:
    image: rabbitmq:4.2-management
    restart: unless-stopped
    # The node's data is filed under its host name, so a new name would start it empty.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: webhooks
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:-local-only}
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes:
      - rabbitmq:/var/lib/rabbitmq
    stop_grace_period: 1m
    healthcheck:
      # rabbitmq-diagnostics, run as root before the node is up, writes a cookie that the node then cannot read.
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/5672"]
      interval: 5s
      start_period: 1m

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: webhooks
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-local-only}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that sets up a new volume listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, webhooks]
      interval: 5s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9091:9090"]
    volumes:
      - prometheus:/prometheus
      - ../prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/webhooks.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/datasource.yaml:/etc/grafana/provisioning/datasources/webhooks.yaml:ro
      - ../grafana/provider.yaml:/etc/grafana/provisioning/dashboards/webhooks.yaml:ro
      - ../grafana/dashboard.json:/etc/dashboards/webhooks.json:ro

volumes:
  rabbitmq:
  postgres:
  prometheus:
