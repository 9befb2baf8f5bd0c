# What every policy starts from.
defaults:
  time_zone: America/New_York
  rollout:
    soak: 7d # long enough to take in weekly jobs
    regions: [eu, us]
---
# Services with no policy of their own get one limit each.
service: "*"
generate: service
shed: fair
---
service: sandbox-*
generate: none
