about: each host takes all the traffic for 2 s in turn, at three times the limit
duration: 65s
limit: 1000
clients: 20
traffic:
  - rate: 3000
    in_turn: 2s
