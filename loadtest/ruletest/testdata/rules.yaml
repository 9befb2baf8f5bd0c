service: api
rules:
  - {name: each-caller, limit: 50, per: caller, except: [{callers: [big]}, {procedures: [/healthz]}]}
  - {name: big, callers: [big], limit: 150}
  - {name: logins, procedures: [/login], match: {method: POST}, per: [address], quota: 10/min, except: {match: {address: 10.0.0.0/8}}}
  - {name: free-plan, match: {header.x-plan: free}, per: [header.x-api-key], quota: 100000/month}
  - {name: trial, procedures: [/trial], quota: 3/day, scope: regional, enforce_in: [eu]}
  - {name: eu-export, procedures: [/export], limit: 0, where: [eu]}
  - {name: tenant, descriptor: [plan, tenant], match: {plan: basic}, per: [tenant], quota: 2/h}
---
service: shared
rules: [{name: total, limit: 100}]
---
service: sale
rules: [{name: opening, limit: 0, expires: 2031-03-01T06:00:00Z}]
