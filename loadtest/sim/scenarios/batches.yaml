about: 200 at once every 2 s, against a limit of 50
duration: 65s
limit: 50
zones: [us/a, us/b, eu/a]
clients: 4
traffic:
  - {batch: 200, every: 2s, pick: round_robin}
