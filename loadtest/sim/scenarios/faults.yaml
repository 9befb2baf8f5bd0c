about: overload on a lossy network, while replicas die or freeze and clocks jump
duration: 60s
limit: 3000
clients: 40
replicas: 2
shards: 2
network: {loss: 1%, duplicates: 1%, jitter: 10ms}
traffic:
  - rate: 9000
faults:
  - {do: kill, role: aggregator, replica: 1, at: 10s, for: 5s}
  - {do: kill, role: controller, replica: 2, at: 18s, for: 5s}
  - {do: freeze, role: aggregator, replica: 2, at: 26s, for: 5s}
  - {do: freeze, role: controller, replica: 1, at: 34s, for: 5s}
  - {do: skew, where: eu, by: -1m, at: 42s, for: 10s}
