# Traefik on port 10000, in front of the service "places" on 8080, asks grl
# gateway on 8427 about each request. See docs/guides/forward-auth.md.
#
#   cd deploy/traefik && traefik --configFile traefik.yaml

global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  web:
    address: 127.0.0.1:10000
    http:
      # The service gets the path as sent. Turn this back on if routers guard
      # some paths and not others: the limit holds either way.
      sanitizePath: false
  # Traefik calls itself here on the way to the gateway. Keep it on loopback.
  grl:
    address: 127.0.0.1:10001
    forwardedHeaders:
      trustedIPs: [127.0.0.1/32]
      # Or every client would have Traefik's own address.
      notAppendXForwardedFor: true

# ping@internal, which answers 200, stands in for a gateway that does not answer.
ping:
  manualRouting: true
  terminatingStatusCode: 200

providers:
  file:
    filename: routes.yaml
