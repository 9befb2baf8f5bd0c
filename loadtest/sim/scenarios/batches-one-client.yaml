about: 200 at once every 2 s at one client, against a limit of 50
duration: 65s
limit: 50
zones: us/a
clients: 1
traffic:
  - {batch: 200, every: 2s}
