about: 90% of a limit of 1, at random, at one client of four
duration: 605s
limit: 1
zones: [us/a, us/b, eu/a]
clients: 4
traffic:
  - {rate: 0.9, clients: 1}
