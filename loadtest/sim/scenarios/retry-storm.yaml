about: traffic triples for 15 s, and each drop is retried up to three times
duration: 45s
limit: 30000
traffic:
  - rate: 22000
    steps:
      - {at: 10s, rate: 66000}
      - {at: 25s, rate: 22000}
    retries: 3
    backoff: 100ms
