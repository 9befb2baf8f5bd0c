rules: rules.yaml
service: api
tests:
  - name: a default and its exceptions
    send:
      - {caller: small, rate: 200/s, for: 20s, expect: {admitted: 50/s, dropped: 150/s, by: each-caller}}
      - {caller: big, rate: 200/s, for: 20s, expect: {admitted: 150/s, by: big}}
      - {caller: small, procedure: /healthz, requests: 1000, expect: admitted}
  - name: a limit holds a second's worth
    send:
      - {requests: 60, expect: {admitted: 50, dropped: 10}}
      - {requests: 60, at: 1h, expect: {admitted: 50}}
  - name: one limit is shared by zones and callers
    service: shared
    send:
      - {caller: a, zone: us/a, rate: 200/s, expect: {admitted: 25/s}}
      - {caller: b, zone: us/a, rate: 200/s, expect: {admitted: 25/s}}
      - {caller: c, zone: eu/a, rate: 400/s, expect: {admitted: 50/s}}
  - name: a quota is counted across zones, and spares the limits once it is used up
    send:
      - &login {procedure: /login, attributes: {method: post, address: "2001:db8::1"}, requests: 6, expect: admitted}
      - {<<: *login, zone: eu/a, expect: {admitted: 4, by: logins}}
      - {<<: *login, requests: 500, expect: {admitted: none, by: logins}}
      - {requests: 44, expect: admitted}
      - {<<: *login, at: 59s, attributes: {method: POST, address: "2001:db8::2"}, expect: dropped}
      - {<<: *login, at: 59s, attributes: {method: POST, address: 10.1.1.1}, requests: 20}
      - {<<: *login, at: 1m}
  - name: a month's quota
    send:
      - &free {procedure: /healthz, attributes: {Header.X-Plan: free, header.x-api-key: k}, cost: 1000, requests: 101, expect: {dropped: 1}}
      - {<<: *free, at: 30d, expect: dropped}
      - {<<: *free, at: 31d}
  - name: places
    send:
      - {procedure: /trial, zone: eu/a, requests: 5, expect: {dropped: 2, shadow_dropped: none}}
      - {procedure: /trial, requests: 5, expect: {admitted: all, shadow_dropped: 2, by: trial}}
      - {procedure: /export, zone: eu/b, expect: dropped}
      - {procedure: /export, expect: admitted}
  - name: descriptors
    send:
      - {descriptor: {plan: basic, tenant: a}, requests: 3, expect: {dropped: 1, by: tenant}}
      - {descriptor: {plan: gold, tenant: a}, requests: 3, expect: admitted}
  - name: a rule ends
    service: sale
    start: 2031-03-01T05:59:00Z
    send:
      - {expect: dropped}
      - {at: 62s, expect: admitted}
