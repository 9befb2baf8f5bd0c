about: 60 workers with 20 ms answers wait 1 s after a refusal, against a limit of 300
duration: 65s
limit: 300
zones: [us/a, us/b, eu/a]
clients: 4
traffic:
  - {workers: 60, latency: 20ms, backoff: 1s}
