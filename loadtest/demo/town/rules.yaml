service: maps
rules:
  - {name: maps-capacity, limit: 9000}
  - {name: eats-geocode, callers: [eats], procedures: [/geocode], limit: 2500}
  - {name: analytics-trial, callers: [analytics], limit: 150, mode: shadow}
---
service: payments
rules:
  - {name: payments-capacity, limit: 800}
  - {name: refund-jobs, callers: [batch], limit: 100}
---
service: profiles
rules:
  - {name: each-caller, per: caller, scope: regional, limit: 2000}
