# A hosted Kafka with API keys, and Avro through its Schema Registry. An administrator has run the
# script of `sdgad topics create --dry-run --partitions 8`. The Secret "kafka" holds four keys.
image:
  repository: registry.example.com/sdgad

settings:
  brokers: [kafka.example.com:9092]
  security_protocol: SASL_SSL
  sasl_mechanism: PLAIN
  schema_registry_url: [https://schemas.example.com]
  input_topics: [card-payments]
  src: card_id
  dst: merchant_id
  bipartite: true
  time: authorised_at
  numeric: [amount]
  categorical: [mcc, country]
  passthrough: [currency]
  maturity: 45d

secrets:
  sasl_username: {name: kafka, key: api-key}
  sasl_password: {name: kafka, key: api-secret}
  schema_registry_username: {name: kafka, key: registry-key}
  schema_registry_password: {name: kafka, key: registry-secret}

topics:
  create: false
  partitions: 8

# A standby takes over sooner than a pod comes back, so do not wait for the pod.
neighborhoods:
  replicas: 4
  staticMembership: false
  settings:
    standbys: 1
  persistence:
    size: 20Gi

scorer:
  autoscaling:
    enabled: true
    authentication: kafka-lag-reader
