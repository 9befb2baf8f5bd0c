about: three times a limit of 20 for 2 s, and then 60% of it, over 10 clients
duration: 20s
warmup: 8s
limit: 20
clients: 10
traffic:
  - rate: 12
    steps:
      - {at: 5s, rate: 60}
      - {at: 7s, rate: 12}
