# Up to about 1,000 events a second and a million accounts: one worker, the trainer and rings.
profile: small

image:
  repository: registry.example.com/sdgad

settings:
  brokers: [kafka.kafka.svc:9092]
  input_topics: [payments]
  src: payer
  dst: payee
  time: created_at
  numeric: [amount]
  categorical: [category]
  maturity: 30d

topics:
  partitions: 2

trainer:
  resources:
    requests: {cpu: 500m, memory: 3Gi}
    limits: {cpu: "1", memory: 3Gi}

rings:
  enabled: true
  settings:
    # A window holds up to 5 million events, so this suits 700,000 a day.
    ring_window: 7d
