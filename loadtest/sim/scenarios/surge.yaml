about: 22,000 a second become 367,000 for ten seconds
duration: 30s
limit: 30000
traffic:
  - rate: 22000
    steps:
      - {at: 10s, rate: 367000}
      - {at: 20s, rate: 22000}
