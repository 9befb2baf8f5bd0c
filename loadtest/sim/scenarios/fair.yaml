about: one heavy caller and two light ones share a limit fairly
duration: 35s
limit: 500
shed: fair
clients: 4
traffic:
  - {caller: heavy, rate: 2500}
  - {caller: medium, rate: 150}
  - {caller: light, rate: 50}
