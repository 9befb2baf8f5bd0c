about: that failover with no delay at all, while the lost zone is still believed
duration: 30s
limit: 30000
traffic:
  - {caller: app, where: eu, rate: 15000}
  - caller: app
    where: us/a
    rate: 25000
    steps:
      - {at: 15s, rate: 0}
  - caller: app
    where: us/b
    rate: 10000
    steps:
      - {at: 15s, rate: 35000}
faults:
  - {do: outage, where: us/a, at: 15s}
