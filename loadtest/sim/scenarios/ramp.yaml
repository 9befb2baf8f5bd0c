about: traffic climbs tenfold in ten seconds, and stays there
duration: 35s
limit: 30000
traffic:
  - rate: 22000
    steps:
      - {at: 10s, rate: 22000}
      - {at: 20s, ramp_to: 220000}
