about: a blocked caller at clients that started 100 ms before
duration: 35s
limit: 1 # only for the score; nothing should pass
zones: [us/a, us/b, eu/a]
clients: 4
traffic:
  - caller: blocked
    rate: 1
    from: 5s
    short_lived: {wait: 100ms, requests: 20, lifetime: 200ms}
rules: |
  service: sim
  rules:
    - {name: block, callers: blocked, limit: 0}
