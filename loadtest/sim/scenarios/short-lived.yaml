about: 20 clients start each second, decide 5 requests in 200 ms and close, against a limit of 20
duration: 65s
limit: 20
zones: [us/a, us/b, eu/a]
clients: 4
traffic:
  - rate: 20
    arrivals: even
    short_lived: {requests: 5, lifetime: 200ms}
