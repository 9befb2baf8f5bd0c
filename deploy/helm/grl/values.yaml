# Required. Build deploy/docker/Dockerfile, and push it with a new tag for each version.
image: ""
imagePullSecrets: []

region: us
# Each has a name, and may have a nodeSelector for its aggregators and gateways.
zones:
  - name: a

# The chart takes the names of Secrets, and never a secret itself.
nats:
  url: tls://nats:4222
  # Servers that hold a copy of the rules and the archive stream: 3 in a cluster.
  replicas: 1
  # A Secret with ca.crt, the certificates that may sign the servers'.
  caSecret: ""
  # A Secret with tls.crt and tls.key, if the servers ask for a client certificate.
  certSecret: ""
  # One of these two: a Secret with a key for each user of deploy/nats, such as
  # aggregator-us-a, that holds its password or its credentials file.
  passwordSecret: ""
  credsSecret: ""
  # Allows a NATS with no login or no TLS, through which others could stop your services.
  insecure: false

# With no brokers there is no archiver, and history reads the archive stream.
kafka:
  brokers: ""
  tls: false
  # A Secret with ca.crt.
  caSecret: ""
  # A Secret with tls.crt and tls.key.
  certSecret: ""
  # A Secret with mechanism, user and password.
  saslSecret: ""

# Metrics and the gateway ask for no credentials, so only these peers may connect.
networkPolicy:
  enabled: true
  # To every role: add your Prometheus. The default is the release's namespace.
  from: [{podSelector: {}}]

# File names and their text. Rules are applied after each install and upgrade.
rules: {}
# The same for policies. With none, there is no configurator.
policies: {}

# Every role takes replicas, resources and extraArgs.
aggregator:
  replicas: 2 # of each shard of each zone
  shards: 1
  resources: {requests: {cpu: 250m, memory: 256Mi}}
controller:
  replicas: 2
  resources: {requests: {cpu: 250m, memory: 256Mi}}
archiver:
  replicas: 1
  resources: {requests: {cpu: 50m, memory: 64Mi}}
history:
  replicas: 1 # more only with Kafka
  storage: 20Gi
  storageClass: ""
  resources: {requests: {cpu: 250m, memory: 256Mi}}
configurator:
  replicas: 1
  resources: {requests: {cpu: 100m, memory: 128Mi}}
gateway:
  replicas: 0 # in each zone
  # Further peers of its network policy: your Envoys, if they are in other namespaces.
  from: []
  resources: {requests: {cpu: 500m, memory: 128Mi}}
console:
  replicas: 1
  # A Secret with token. With none, there is no console.
  tokenSecret: ""
  # Further peers of its network policy, such as an ingress controller.
  from: []
  resources: {requests: {cpu: 100m, memory: 128Mi}}

# A sample service named web in the first zone, with grl proxy as its sidecar.
sidecarExample: false
