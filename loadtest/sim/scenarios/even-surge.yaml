about: an exactly even surge, from 200 to 3,000 a second, whose rate moves only once
duration: 16s
limit: 400
zones: [us/a, us/b, eu/a]
clients: 4
traffic:
  - caller: app
    rate: 200
    arrivals: even
    pick: round_robin
    steps:
      - {at: 8s, rate: 3000}
      - {at: 13s, rate: 200}
