# The whole service on one machine, fed with generated data. See docs/how-to/deploy.md.
name: stream-fusion

x-stream-fusion: &stream-fusion
  build: ..
  environment:
    STREAM_FUSION_BROKER: kafka:19092
  depends_on:
    kafka:
      condition: service_healthy
  init: true
  restart: on-failure
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *stream-fusion
  command: [worker, --model, /models/records, --fact-model, /models/facts]
  stop_grace_period: 1m

services:
  kafka:
    image: apache/kafka:4.1.2
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # Groups and transactions would otherwise wait for three brokers.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/19092"]
      interval: 5s
      start_period: 2m
    restart: on-failure
    stop_grace_period: 1m

  # Two services and not two replicas, since each worker needs a volume of its own.
  worker-1:
    <<: *worker
    volumes: ["worker-1:/var/lib/stream-fusion", "../models:/models:ro"]

  worker-2:
    <<: *worker
    volumes: ["worker-2:/var/lib/stream-fusion", "../models:/models:ro"]

  # It prints a link to sign in with, unless you export a STREAM_FUSION_TOKEN.
  serve:
    <<: *stream-fusion
    command: [serve, --metrics-port, "6066"]
    environment:
      STREAM_FUSION_BROKER: kafka:19092
      STREAM_FUSION_TOKEN: ${STREAM_FUSION_TOKEN:-}
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["serve:/var/lib/stream-fusion"]

  sample:
    <<: *stream-fusion
    command: [send-sample]
    healthcheck:
      disable: true

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["prometheus:/prometheus", "./prometheus:/etc/prometheus:ro"]
    restart: on-failure

  grafana:
    image: grafana/grafana:12.4.3
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      # No account exists, and so no password. Whoever reaches the port may look, but not change.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/service.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    depends_on: [prometheus]
    restart: on-failure

  # From PostgreSQL to PostgreSQL. See docs/tutorials/postgresql.md.
  postgres:
    profiles: [postgresql]
    image: postgres:15.14
    command: [-c, wal_level=logical]
    environment:
      POSTGRES_PASSWORD: &database-password example # It publishes no port.
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./connect/tables.sql:/docker-entrypoint-initdb.d/tables.sql:ro
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1]
      interval: 5s
      start_period: 1m
    restart: on-failure

  registry:
    profiles: [postgresql]
    image: quay.io/apicurio/apicurio-registry-kafkasql:2.3.1.Final
    environment:
      KAFKA_BOOTSTRAP_SERVERS: kafka:19092
    depends_on:
      kafka:
        condition: service_healthy
    healthcheck:
      test: [CMD, curl, -fs, "http://127.0.0.1:8080/health/ready"]
      interval: 5s
      start_period: 2m
    restart: on-failure

  connect:
    profiles: [postgresql]
    build: connect
    command: [/connect/source.json, /connect/sink.json]
    environment:
      BROKER: kafka:19092
      REGISTRY_URL: http://registry:8080
      DB_HOST: postgres
      DB_PORT: 5432
      DB_USER: postgres
      DB_PASSWORD: *database-password
    volumes: ["connect:/var/lib/connect", "./connect:/connect:ro"]
    depends_on:
      postgres:
        condition: service_healthy
      registry:
        condition: service_healthy
    init: true
    restart: on-failure

  # It has a name of its own, apart from the workers that fuse the generated data.
  tables:
    <<: *worker
    profiles: [postgresql]
    command: [worker]
    environment:
      STREAM_FUSION_BROKER: kafka:19092
      STREAM_FUSION_NAME: tables
      STREAM_FUSION_CONFIG: /connect/fusion.toml
      STREAM_FUSION_SCHEMA_REGISTRY: http://registry:8080/apis/ccompat/v6
    volumes: ["tables:/var/lib/stream-fusion", "./connect:/connect:ro"]
    depends_on:
      connect:
        condition: service_started

volumes:
  postgres:
  connect:
  tables:
  kafka:
  worker-1:
  worker-2:
  serve:
  prometheus:
