# A site for a laptop, with no TLS and no passwords. docs/guides/run-containers.md leads to its first alert.
name: sdgad

x-sdgad: &sdgad
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Settings for every sdgad service go here.
  environment: &settings
    SDGAD_BROKERS: kafka:19092
    SDGAD_HTTP_HOST: 0.0.0.0

x-long-running: &long-running
  restart: on-failure
  stop_grace_period: 30s # a worker may take 20 s to checkpoint
  depends_on:
    topics:
      condition: service_completed_successfully

services:
  kafka:
    image: apache/kafka:4.1.1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    # With any of these set, the image drops its own server.properties, so the list is complete.
    environment:
      CLUSTER_ID: sdgad-local-kafka-00Aw
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      # A client returns to the address that it is told, so the host and the containers each get one.
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: "1"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"

  # It waits for the broker, so the broker needs no health check.
  topics:
    <<: *sdgad
    command: [topics, create, --connect-timeout-s, "120"]
    depends_on: [kafka]

  worker:
    <<: [*sdgad, *long-running]
    command: [worker]
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["worker:/var/lib/sdgad"]

  trainer:
    <<: [*sdgad, *long-running]
    command: [trainer, --http-port, "8081"]
    ports: ["127.0.0.1:8081:8081"]
    volumes: ["trainer:/var/lib/sdgad"]

  # For `SDGAD_TOKEN=… docker compose up serve`. It does not start without a token of your own.
  serve:
    <<: [*sdgad, *long-running]
    profiles: [serve]
    command: [serve, --http-port, "8082"]
    environment:
      <<: *settings
      SDGAD_TOKEN: ${SDGAD_TOKEN:-}
    ports: ["127.0.0.1:8082:8082"]
    volumes: ["serve:/var/lib/sdgad"]

  # For `docker compose run --rm sdgad COMMAND`. The profile keeps `up` from starting it.
  sdgad:
    <<: *sdgad
    profiles: [commands]
    volumes: ["files:/var/lib/sdgad"]

volumes:
  kafka:
  worker:
  trainer:
  serve:
  files:
