domain: shop
descriptors:
  - key: remote_address
    rate_limit: {unit: second, requests_per_unit: 20}
  - key: remote_address
    value: 10.0.0.9
    rate_limit: {unlimited: true}
  - key: remote_address
    value: 10.0.0.66
    rate_limit: {unit: day, requests_per_unit: 0}
  - key: caller
    value: eats
    descriptors:
      - key: procedure
        value: /geocode
        rate_limit:
          name: eats-geocode
          unit: second
          requests_per_unit: 1000
  - key: procedure
    value: /files/*
    share_threshold: true
    shadow_mode: true
    rate_limit: {unit: MINUTE, requests_per_unit: 100}
  - key: plan
    value: free tier
    descriptors:
      - key: account
        detailed_metric: true
        rate_limit: {unit: second, requests_per_unit: 5}
  - key: export
    rate_limit: {name: daily-exports, unit: day, requests_per_unit: 500000}
