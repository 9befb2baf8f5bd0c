# The sidecars of one workload ask grl gateway about each inbound request, as in
# deploy/envoy/rls.yaml. This file is checked against Istio's and Envoy's schemas,
# and has not been run in a mesh. See docs/guides/envoy.md.
#
# It names the Service that the chart makes for the zone a, when it is installed as grl in
# the namespace grl. Set gateway.replicas, and put this workload's namespace in gateway.from.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: grl
  namespace: maps
spec:
  workloadSelector:
    labels:
      app: maps
  configPatches:
    - applyTo: HTTP_FILTER
      match:
        context: SIDECAR_INBOUND
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter:
                name: envoy.filters.http.router
      patch:
        operation: INSERT_BEFORE
        value:
          name: envoy.filters.http.ratelimit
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
                envoy_grpc:
                  cluster_name: outbound|8426||grl-gateway-a.grl.svc.cluster.local
                  # The default is the cluster's name, which is no valid host.
                  authority: grl-gateway-a.grl.svc.cluster.local
    - applyTo: VIRTUAL_HOST
      match:
        context: SIDECAR_INBOUND
      patch:
        operation: MERGE
        value:
          rate_limits:
            - actions:
                # Without skip_if_absent, a request with no caller is not limited at all.
                - request_headers: {header_name: rpc-caller, descriptor_key: caller, skip_if_absent: true}
                - request_headers: {header_name: ":path", descriptor_key: procedure}
