about: three times a limit of 10, over 50 clients
duration: 605s
limit: 10
clients: 50
traffic:
  - rate: 30
