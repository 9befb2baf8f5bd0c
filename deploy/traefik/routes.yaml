# forwardAuth fails closed, and its timeout is fixed at 30 s. So it asks Traefik's
# own "grl" entry point, where a service has both a timeout and a fallback.

http:
  routers:
    places:
      entryPoints: [web]
      rule: PathPrefix(`/`)
      middlewares: [grl-places]
      service: places
    grl:
      entryPoints: [grl]
      rule: PathPrefix(`/check/`)
      service: grl-or-admit

  middlewares:
    grl-places:
      forwardAuth:
        address: http://127.0.0.1:10001/check/places?address=forwarded
        # If true, a client could choose its own X-Forwarded-Uri, -Method, -Host and -For.
        trustForwardHeader: false
        maxResponseBodySize: 4096

  services:
    places:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:8080
    grl-or-admit:
      failover:
        service: grl
        fallback: ping@internal
        errors:
          status: ["500-599"]
    grl:
      loadBalancer:
        serversTransport: grl
        servers:
          - url: http://127.0.0.1:8427

  serversTransports:
    grl:
      maxIdleConnsPerHost: 64
      forwardingTimeouts:
        dialTimeout: 250ms
        responseHeaderTimeout: 250ms
        idleConnTimeout: 60s
