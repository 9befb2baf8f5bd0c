{{- $v := .Values }}
{{- if $v.gateway.replicas }}
{{- range $zone := $v.zones }}
{{- $gateway := dict "root" $ "values" $v.gateway "zone" $zone "port" 8427 "ports" (dict "grpc" 8426 "http" 8427)
  "name" (print "gateway-" $zone.name)
  "user" (printf "proxy-%s-%s" $v.region $zone.name)
  "args" (list "gateway" (printf "--zone=%s/%s" $v.region $zone.name) "--drain-delay=5s"
    "--grpc-listen=0.0.0.0:8426" "--listen=0.0.0.0:8427" "--insecure-listen") }}
{{- include "grl.role" $gateway }}
{{- include "grl.service" $gateway }}
{{- end }}
{{- end }}
