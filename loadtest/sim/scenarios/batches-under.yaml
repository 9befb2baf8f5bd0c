about: 45 at once every 1.2 s at one client, within a limit of 50
duration: 65s
limit: 50
zones: us/a
clients: 1
traffic:
  - {batch: 45, every: 1200ms}
