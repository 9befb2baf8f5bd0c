service: checkout
kind: forecast
generate: [service, caller]
scope: regional
headroom: 30%
floor: 10
ceiling: 50000
events:
  - name: Black Friday
    from: 2030-11-29
    to: 2030-12-02
    multiplier: 3
  - name: launch
    from: 2030-03-05 09:00
    to: 2030-03-05 15:00
    time_zone: Europe/Berlin
    rate: 8000
rollout:
  approval: true
  region_gap: 1d
---
# A contract, across all regions.
service: checkout
name: partner-quota
kind: fixed
callers: [partner]
quota: 6000/min
