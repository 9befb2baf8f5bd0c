about: 200 at once every 15 s, against a limit of 50
duration: 160s
warmup: 25s
limit: 50
zones: [us/a, us/b, eu/a]
clients: 4
traffic:
  - {batch: 200, every: 15s, from: 5s, pick: round_robin}
