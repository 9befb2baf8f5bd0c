about: steady at one and a half times the limit
duration: 65s
limit: 30000
traffic:
  - rate: 45000
