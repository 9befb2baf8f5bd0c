# Every field of a limit, in use. docs/reference/rules.md describes them.
service: checkout
rules:
  # One caller on one procedure, summed over the whole world.
  - name: storefront-quotes
    callers: [storefront]
    procedures: [/quote]
    limit: 2,500

  # Each report job has its own budget in each zone. Outside eu it only reports.
  - name: each-report-job
    callers: ["report-*"]
    per: caller
    limit: 3000/min
    scope: zonal
    enforce_in: [eu]

  # A limit on trial: it counts what it would drop in two places, and drops nothing.
  - name: cart-trial
    procedures: ["/cart/*"]
    limit: 800/s
    scope: regional
    where: [us, eu/a]
    mode: shadow

  # A block that ends by itself.
  - name: hold-reindex
    callers: [reindexer]
    limit: 0
    expires: 2031-03-01T06:00:00Z

  # A limit for each six hours of a sale. Before and after, the highest holds.
  - name: sale-search
    procedures: [/search]
    schedule:
      start: 2031-03-01T06:00:00Z
      step: 6h
      limits: [900, 1500, 400]

  # What the service can bear. Payments are shed last, then the storefront, and
  # within a tier the heaviest callers lose first.
  - name: capacity
    limit: 12,000
    shed: fair
    priority:
      - procedures: [/pay]
      - callers: [storefront]
---
# A file may hold several services. An empty list clears a service's rules.
service: legacy-checkout
rules: []
