# Decisions over HTTP, for callers in the namespace "checkout". The Secret "sdgad-serve" holds
# the token that they send.
image:
  repository: registry.example.com/sdgad

settings:
  brokers: [kafka.kafka.svc:9092]
  src: payer
  dst: payee
  time: created_at
  numeric: [amount]
  categorical: [category]
  maturity: 30d

serve:
  enabled: true
  replicas: 3
  secrets:
    token: {name: sdgad-serve, key: token}
  settings:
    deadline_ms: 100
  persistence:
    size: 20Gi

networkPolicy:
  enabled: true
  callersFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: checkout}
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

monitoring:
  podMonitor: {enabled: true}
  rules: {enabled: true}
  dashboard: {enabled: true}
