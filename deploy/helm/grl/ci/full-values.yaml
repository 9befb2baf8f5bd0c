# Everything switched on, for the users and permissions of deploy/nats.
zones:
  - name: a
    nodeSelector: {topology.kubernetes.io/zone: us-east-1a}
  - name: b
    nodeSelector: {topology.kubernetes.io/zone: us-east-1b}
nats:
  url: tls://nats:4222
  caSecret: nats-ca
  passwordSecret: nats-passwords
kafka:
  brokers: kafka:9092
  caSecret: kafka-ca
  saslSecret: kafka-login
rules:
  web.yaml: |
    service: web
    rules:
      - {name: web-total, limit: 100/s}
policies:
  web.yaml: |
    service: web
    generate: caller
gateway:
  replicas: 2
console:
  tokenSecret: grl-console
  hosts: [grl.example.com]
sidecarExample: true
