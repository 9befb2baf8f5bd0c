# Every key of version 1. This file never changes, and must always mean the same.
defaults:
  window: 14d
  min_history: 3d
  headroom: 30%
  floor: 10
  ceiling: 50000
  max_fall: 20%
  min_change: 2%
  rollout: {soak: 2d, approval: true, regions: [eu, us], region_gap: 3h, watch: 12h}
---
service: maps
name: daily
kind: forecast
generate: [service, caller, procedure, pair]
callers: ["app-*"]
procedures: [/geocode]
scope: regional
shed: fair
time_zone: Europe/Berlin
events:
  - {name: sale, from: 2030-01-30, to: 2030-01-30, multiplier: 3}
  - {name: launch, from: 2030-01-31 09:00, to: 2030-01-31 15:00, time_zone: UTC, rate: 8000}
---
{service: billing, kind: fixed, quota: 6000/min}
---
{service: "sandbox-*", generate: none}
