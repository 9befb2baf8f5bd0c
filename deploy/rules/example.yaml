# Limits for a service named web. Edit this file while grl runs, and the change
# takes effect by itself. docs/reference/rules.md describes every field.
service: web
rules:
  # All requests together, over every proxy. Low enough for curl in a loop to reach.
  - name: web-total
    limit: 10/s

  # Requests with the header Rpc-Caller: batch
  - name: batch-jobs
    callers: [batch]
    limit: 2/s
