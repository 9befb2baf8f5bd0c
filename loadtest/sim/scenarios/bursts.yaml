about: the whole fleet sends 80% of the limit in 300 ms of each second
duration: 65s
limit: 30000
traffic:
  - rate: 80000
    steps:
      - {at: 300ms, rate: 0}
    repeat: 1s
