{{- $v := .Values }}
{{- if $v.policies }}
{{- include "grl.files" (dict "root" $ "name" "policies") }}
{{- include "grl.role" (dict "root" $ "values" $v.configurator "files" "policies" "port" 8425
  "name" "configurator" "user" "configurator"
  "args" (list "rlc" "run" "--policies=/etc/grl/policies" (print "--store-replicas=" $v.nats.replicas) "--listen=0.0.0.0:8425" "--insecure-listen")) }}
{{- end }}
