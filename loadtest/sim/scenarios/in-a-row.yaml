about: 100 requests in a row at one client, against a limit of 10
duration: 6s
limit: 10
zones: us/a
clients: 1
traffic:
  - {rate: 500, arrivals: even, from: 5s, until: 5200ms}
