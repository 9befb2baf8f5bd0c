# All of GRL on one machine, to try it: docker compose up --build
# Nothing here asks for credentials, so every port is published on loopback only.
name: grl

x-grl: &grl
  build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
  environment: &environment
    GRL_NATS: nats://nats:4222
  # Roles retry NATS and Kafka for ever, so this only spares their logs.
  depends_on: {nats: {condition: service_healthy}}
  restart: unless-stopped
  stop_grace_period: 40s # a proxy drains for 20 s at most, and a role stops in 15
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# grl load sends only to loopback, so it shares the proxy's network. It ends after an hour.
x-load: &load
  <<: *grl
  network_mode: service:proxy
  depends_on:
    proxy: {condition: service_started, restart: true}
    sample: {condition: service_started}
    rules: {condition: service_completed_successfully}
  restart: "no"

services:
  nats:
    image: nats:2.15.3-alpine
    command: [--jetstream, --store_dir=/data, --http_port=8222]
    ports: ["127.0.0.1:4222:4222", "127.0.0.1:8222:8222"]
    volumes: ["nats:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      retries: 30
    restart: unless-stopped

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false" # the archiver makes the topic, with its retention
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_HEAP_OPTS: -Xmx512m
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 40s
    restart: unless-stopped

  aggregator:
    <<: *grl
    command: [aggregator, --zone=us/a, "--listen=0.0.0.0:8421", --insecure-listen]

  controller:
    <<: *grl
    command: [controller, --region=us, "--listen=0.0.0.0:8422", --insecure-listen]

  archiver:
    <<: *grl
    command: [archiver, "--kafka=kafka:9092", "--listen=0.0.0.0:8423", --insecure-listen]

  history:
    <<: *grl
    command: [history, serve, --data=/data, "--kafka=kafka:9092", "--listen=0.0.0.0:8424", --insecure-listen]
    volumes: ["history:/data"]

  configurator:
    <<: *grl
    command: [rlc, run, --policies=/etc/grl/policies, "--listen=0.0.0.0:8425", --insecure-listen]
    volumes: ["./policies:/etc/grl/policies:ro"]

  gateway:
    <<: *grl
    command: [gateway, --zone=us/a, "--grpc-listen=0.0.0.0:8426", "--listen=0.0.0.0:8427", --insecure-listen]
    ports: ["127.0.0.1:8426:8426", "127.0.0.1:8427:8427"]

  console:
    <<: *grl
    command: [console, "--monitor=http://nats:8222", "--listen=0.0.0.0:8428", --insecure-listen]
    environment:
      <<: *environment
      GRL_CONSOLE_TOKEN: ${GRL_CONSOLE_TOKEN:-} # without one, the console is read-only
    ports: ["127.0.0.1:8428:8428"]

  # After an edit: docker compose run --rm rules
  rules:
    <<: *grl
    command: [rules, apply, /etc/grl/rules, --prune, --origin=compose, --author=compose, --no-preview]
    volumes: ["./rules:/etc/grl/rules:ro"]
    restart: "no"

  sample:
    image: traefik/whoami:v1.11.0
    command: [--port=8000]
    user: "65532"
    cap_drop: [ALL]
    restart: unless-stopped

  proxy:
    <<: *grl
    command: [proxy, --service=web, --zone=us/a, "--upstream=http://sample:8000", "--listen=0.0.0.0:8081", "--admin=0.0.0.0:9081", --insecure-listen]
    ports: ["127.0.0.1:8081:8081"]

  load-shop:
    <<: *load
    command: [load, "--target=http://127.0.0.1:8081", --caller=shop, --path=/cart, --path=/search, --rate=40, --poisson, --for=1h]

  load-batch:
    <<: *load
    command: [load, "--target=http://127.0.0.1:8081", --caller=batch, --path=/export, --rate=400, --for=1h]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/grl/prometheus.yaml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["../prometheus:/etc/grl:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true" # as a viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grl/dashboard.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/dashboard.json:/etc/grl/dashboard.json:ro
      - ../grafana/datasource.yaml:/etc/grafana/provisioning/datasources/grl.yaml:ro
      - ../grafana/provider.yaml:/etc/grafana/provisioning/dashboards/grl.yaml:ro
    restart: unless-stopped

volumes: {nats: {}, kafka: {}, history: {}, prometheus: {}}
