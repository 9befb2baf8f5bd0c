about: 64 workers with 100 ms answers retry after 20 ms, against a limit of 200
duration: 65s
limit: 200
zones: [us/a, us/b, eu/a]
clients: 4
traffic:
  - {workers: 64, latency: 100ms, backoff: 20ms}
