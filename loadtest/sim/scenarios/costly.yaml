about: 14 requests a second that cost 100 each, within a limit of 2,000
duration: 305s
limit: 2000
zones: [us/a, us/b, eu/a]
clients: 4
traffic:
  - {rate: 14, cost: 100}
