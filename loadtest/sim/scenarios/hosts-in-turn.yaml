about: each host takes all the traffic for 2 s in turn, at 80% of the limit
duration: 65s
limit: 1000
clients: 20
traffic:
  - rate: 800
    in_turn: 2s
