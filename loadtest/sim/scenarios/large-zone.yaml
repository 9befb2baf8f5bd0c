about: the surge in one zone of 20,000 clients, all on one NATS server
duration: 20s
limit: 30000
zones: us/a
clients: 20000
traffic:
  - rate: 22000
    steps:
      - {at: 8s, rate: 367000}
      - {at: 14s, rate: 22000}
