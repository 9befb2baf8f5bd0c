# Every key of version 1. This file never changes, and must always mean the same.
service: maps
rules:
  - {name: plain, limit: 1000}
  - name: narrow
    callers: [eats, "batch-*"]
    procedures: [/geocode]
    limit: 6,000/min
    scope: zonal
    mode: shadow
    per: caller
    where: [us, eu/a]
    expires: 2030-01-31T18:00:00Z
  - name: capacity
    schedule: {start: 2030-01-31, step: 1h, limits: [200, 300/s]}
    scope: regional
    enforce_in: [us]
    shed: fair
    priority:
      - {callers: [dispatch], procedures: [/eta]}
---
service: retired
rules: []
