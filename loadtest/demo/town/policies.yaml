service: search
generate: [caller]
rollout:
  soak: 0s
  approval: true
