# Envoy decides by itself, within the share that grl gateway assigns to it over
# the quota service (RLQS). See docs/guides/envoy.md.
#
#   envoy -c deploy/envoy/rlqs.yaml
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
                route_config:
                  request_headers_to_remove: [x-quota-caller, x-quota-procedure]
                  virtual_hosts:
                    - name: maps
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: upstream}
                http_filters:
                  # Envoy admits the first request of every bucket, and does not
                  # limit one that lacks a header of the bucket's id. So each path
                  # gets one spelling and each request a caller, in headers that
                  # the route removes again. Envoy's own normalize_path would
                  # change the path that the upstream gets.
                  - name: envoy.filters.http.lua
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                      default_source_code:
                        inline_string: |
                          local function byte(hex) return string.char(tonumber(hex, 16)) end
                          local function escape(c) return string.format("%%%02X", c:byte()) end

                          local function clean(target)
                            local path = target:match("^[^?#]*"):gsub(";[^/]*", ""):gsub("%%(%x%x)", byte)
                            local segments = {}
                            for segment in path:gmatch("[^/]+") do
                              if segment == ".." then
                                table.remove(segments)
                              elseif segment ~= "." then
                                table.insert(segments, segment)
                              end
                            end
                            path = ("/" .. table.concat(segments, "/")):sub(1, 256)
                            return (path:gsub("[%%?#;%c \128-\255]", escape))
                          end

                          function envoy_on_request(request)
                            local headers = request:headers()
                            local caller = (headers:getAtIndex("rpc-caller", 0) or ""):sub(1, 128):gsub("[\128-\255]", escape)
                            headers:replace("x-quota-caller", caller == "" and "unknown" or caller)
                            headers:replace("x-quota-procedure", clean(headers:get(":path") or "/"))
                          end
                  - name: envoy.filters.http.rate_limit_quota
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.rate_limit_quota.v3.RateLimitQuotaFilterConfig
                      domain: maps # the service, as rules name it
                      rlqs_server:
                        envoy_grpc: {cluster_name: grl}
                      bucket_matchers:
                        on_no_match:
                          action:
                            name: grl
                            typed_config:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.rate_limit_quota.v3.RateLimitQuotaBucketSettings
                              reporting_interval: 5s
                              bucket_id_builder:
                                bucket_id_builder:
                                  caller:
                                    custom_value:
                                      name: caller
                                      typed_config:
                                        "@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                                        header_name: x-quota-caller
                                  procedure:
                                    custom_value:
                                      name: procedure
                                      typed_config:
                                        "@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                                        header_name: x-quota-procedure
                              # Fail open: this holds again when an assignment expires.
                              no_assignment_behavior:
                                fallback_rate_limit: {blanket_rule: ALLOW_ALL}
                              deny_response_settings:
                                grpc_status: {code: 8} # RESOURCE_EXHAUSTED
                                response_headers_to_add:
                                  - header: {key: retry-after, value: "1"}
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
              # Or the stream would stay with a gateway that vanished without a word.
              connection_keepalive: {interval: 10s, timeout: 5s}
      load_assignment:
        cluster_name: grl
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 8426}
