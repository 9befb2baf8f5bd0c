service: maps
rules:
  - name: maps-total
    limit: 100
    priority:
      - callers: [checkout, search]
  - name: batch-cap
    callers: [batch]
    limit: 150
