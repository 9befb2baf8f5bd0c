about: 50 a second at one client, against a limit of 10
duration: 65s
limit: 10
zones: us/a
clients: 1
traffic:
  - rate: 50
