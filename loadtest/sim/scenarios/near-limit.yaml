about: steady at 90% of the limit
duration: 305s
limit: 1000
traffic:
  - rate: 900
