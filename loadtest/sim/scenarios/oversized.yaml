about: one request that costs 1,000 every 2 s, against a limit of 100
duration: 45s
limit: 100
zones: [us/a, us/b, eu/a]
clients: 4
traffic:
  - {batch: 1, every: 2s, cost: 1000, from: 5s, pick: round_robin}
