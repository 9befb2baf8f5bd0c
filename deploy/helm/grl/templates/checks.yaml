{{- /* What values.schema.json cannot say, or not clearly. */}}
{{- $v := .Values }}
{{- $nats := $v.nats }}
{{- if not $v.image }}
{{- fail "set image: build deploy/docker/Dockerfile, and push it where the cluster can pull it" }}
{{- end }}

{{- if and $nats.passwordSecret $nats.credsSecret }}
{{- fail "set nats.passwordSecret or nats.credsSecret, not both" }}
{{- end }}
{{- if not (or $nats.insecure $nats.passwordSecret $nats.credsSecret $nats.certSecret) }}
{{- fail "whoever can write to NATS can stop a service: set nats.passwordSecret, nats.credsSecret or nats.certSecret, or else nats.insecure" }}
{{- end }}
{{- range splitList "," $nats.url }}
{{- if not (or $nats.insecure $nats.caSecret $nats.certSecret (hasPrefix "tls://" (trim .))) }}
{{- fail "the login to NATS could travel in the clear: give nats.url as tls://, or set nats.caSecret, or else nats.insecure" }}
{{- end }}
{{- end }}

{{- if and (gt (int $v.history.replicas) 1) (not $v.kafka.brokers) }}
{{- fail "history.replicas above 1 needs kafka.brokers: without Kafka, each replica would get only part of the archive" }}
{{- end }}

{{- $zones := list }}
{{- range $v.zones }}
{{- if has .name $zones }}
{{- fail (printf "zone %s is listed twice" .name) }}
{{- end }}
{{- $zones = append $zones .name }}
{{- end }}

{{- /* A StatefulSet's name goes into a label, with 11 characters more. */}}
{{- if gt (len .Release.Name) 44 }}
{{- fail "the release's name is over 44 characters, so Kubernetes could not create history's pods" }}
{{- end }}
