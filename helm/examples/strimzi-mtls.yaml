# A Strimzi cluster called "bank", with a TLS listener that has `authentication: {type: tls}`.
# Its CA's Secret, and those of the KafkaUsers "sdgad" and "sdgad-admin", must be in this namespace.
image:
  repository: registry.example.com/sdgad

settings:
  brokers: [bank-kafka-bootstrap.kafka.svc:9093]
  security_protocol: SSL
  input_topics: [payments]
  label_topics: [chargebacks]
  src: payer
  dst: payee
  time: created_at
  numeric: [amount]
  categorical: [category]
  entities: [device, card=card_token]
  maturity: 30d

secrets:
  ssl_ca_location: {name: bank-cluster-ca-cert, key: ca.crt}
  ssl_certificate_location: {name: sdgad, key: user.crt}
  ssl_key_location: {name: sdgad, key: user.key}

# Only this Job may create topics.
topics:
  secrets:
    ssl_certificate_location: {name: sdgad-admin, key: user.crt}
    ssl_key_location: {name: sdgad-admin, key: user.key}

networkPolicy:
  enabled: true
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kafka}
          podSelector:
            matchLabels: {strimzi.io/cluster: bank}
      ports:
        - {port: 9093, protocol: TCP}

monitoring:
  podMonitor: {enabled: true}
  rules: {enabled: true}
  dashboard: {enabled: true}
