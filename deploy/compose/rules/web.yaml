# Under the sample load, one rule drops, one would drop, and one is near its limit.
service: web
rules:
  - name: batch-jobs
    callers: [batch]
    limit: 300/s

  - name: search-trial
    procedures: [/search]
    limit: 10/s
    mode: shadow

  - name: web-total
    limit: 375/s
