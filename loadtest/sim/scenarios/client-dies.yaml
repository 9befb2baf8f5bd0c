about: at 80% of the limit, a client with half of the traffic dies and the others take it over
duration: 30s
limit: 1000
zones: [us/a, us/b, eu/a]
clients: 4
traffic:
  - {caller: app, rate: 400, arrivals: even, where: [us/b, eu/a], pick: round_robin}
  - {caller: app, rate: 400, arrivals: even, clients: 1, reroute: true}
faults:
  - {do: kill, role: client, where: us/a, replica: 1, at: 15s}
