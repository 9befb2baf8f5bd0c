# Envoy asks grl gateway about each request, over the rate limit service (RLS).
# See docs/guides/envoy.md.
#
#   envoy -c deploy/envoy/rls.yaml
#
# It listens on 10000, for an upstream on 8080 and a gateway on 8426.
static_resources:
  listeners:
    - name: ingress
      address:
        socket_address: {address: 127.0.0.1, port_value: 10000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: ingress
                # Without this, remote_address is whatever a client puts in X-Forwarded-For.
                use_remote_address: true
                # No normalize_path: the gateway cleans its copy of the path, and
                # the upstream gets the path as it was sent.
                route_config:
                  virtual_hosts:
                    - name: maps
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: upstream}
                      rate_limits:
                        - actions:
                            # Without skip_if_absent, a request with no caller is not limited at all.
                            - request_headers: {header_name: rpc-caller, descriptor_key: caller, skip_if_absent: true}
                            - request_headers: {header_name: ":path", descriptor_key: procedure}
                        # For quotas, add a descriptor with the attributes that they look at:
                        # - actions:
                        #     - remote_address: {}
                        #     - request_headers: {header_name: ":method", descriptor_key: method}
                        #     - request_headers: {header_name: x-api-key, descriptor_key: header.x-api-key, skip_if_absent: true}
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: maps # the service, as rules name it
                      # Fail open. The timeout is what a hung gateway adds to each request.
                      failure_mode_deny: false
                      timeout: 0.1s
                      rate_limited_as_resource_exhausted: true
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: {cluster_name: grl}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: upstream
      load_assignment:
        cluster_name: upstream
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 8080}
    - name: grl
      connect_timeout: 1s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              # Or calls would keep going to a gateway that vanished without a word.
              connection_keepalive: {interval: 10s, timeout: 5s}
      load_assignment:
        cluster_name: grl
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 8426}
