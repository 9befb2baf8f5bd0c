{{- $v := .Values }}
{{- $kafka := dict }}
{{- if $v.kafka.brokers }}
{{- $kafka = $v.kafka }}
{{- include "grl.role" (dict "root" $ "values" $v.archiver "kafka" $kafka "port" 8423
  "name" "archiver" "user" "archiver"
  "args" (list "archiver" "--listen=0.0.0.0:8423" "--insecure-listen")) }}
{{- end }}

{{- $history := dict "root" $ "values" $v.history "kafka" $kafka "data" true "port" 8424 "ports" (dict "admin" 8424)
  "name" "history" "user" "history"
  "args" (list "history" "serve" "--data=/data" "--listen=0.0.0.0:8424" "--insecure-listen") }}
{{- include "grl.role" $history }}
{{- include "grl.service" $history }}
