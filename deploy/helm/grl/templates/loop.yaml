{{- $v := .Values }}
{{- range $zone := $v.zones }}
{{- range $shard := until (int $v.aggregator.shards) }}
{{- include "grl.role" (dict "root" $ "values" $v.aggregator "zone" $zone "port" 8421
  "name" (printf "aggregator-%s-%d" $zone.name $shard)
  "user" (printf "aggregator-%s-%s" $v.region $zone.name)
  "args" (list "aggregator" (printf "--zone=%s/%s" $v.region $zone.name) (printf "--shard=%d/%v" $shard $v.aggregator.shards)
    (print "--archive-replicas=" $v.nats.replicas) "--listen=0.0.0.0:8421" "--insecure-listen")) }}
{{- end }}
{{- end }}

{{- include "grl.role" (dict "root" $ "values" $v.controller "port" 8422
  "name" "controller" "user" (print "controller-" $v.region)
  "args" (list "controller" (print "--region=" $v.region) (print "--store-replicas=" $v.nats.replicas) "--listen=0.0.0.0:8422" "--insecure-listen")) }}
