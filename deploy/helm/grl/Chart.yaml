apiVersion: v2
name: grl
description: The control plane of the Global Rate Limiter for one region. NATS and Kafka are your own.
version: 0.1.0
kubeVersion: ">=1.30.0-0" # for sidecar containers, and sleep before a stop
