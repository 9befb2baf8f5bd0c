about: a surge of five times the limit strikes ten clients of a hundred
duration: 20s
limit: 3000
traffic:
  - {caller: app, rate: 1000}
  - {caller: app, rate: 15000, from: 10s, clients: 10}
