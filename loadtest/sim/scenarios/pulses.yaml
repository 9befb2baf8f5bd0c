about: that surge in pulses, 2 s on and 2 s off
duration: 45s
limit: 30000
traffic:
  - rate: 22000
    steps:
      - {at: 2s, rate: 367000}
    repeat: 4s
