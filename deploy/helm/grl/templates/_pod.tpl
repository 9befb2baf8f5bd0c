{{/*
The templates here and in _role.tpl take a dict:
  root    the chart's context
  name    of the workload, within the release
  user    whom it logs in to NATS as
  args    its command line
  port    of /metrics and the probes, if it has them
  values  its section of the values
and where they apply: zone, kafka, files (the name of a ConfigMap), data, token,
started (the startup probe's path), sidecar (another such dict, for a second container of the pod).
*/}}

{{- define "grl.name" -}}
{{ .root.Release.Name }}-{{ .name }}
{{- end }}

{{- define "grl.labels" -}}
app.kubernetes.io/name: grl
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .name }}
{{- end }}

{{- define "grl.metadata" -}}
metadata:
  name: {{ include "grl.name" . }}
  labels: {{- include "grl.labels" . | nindent 4 }}
{{- end }}

{{- define "grl.fromSecret" -}}
- name: {{ index . 0 }}
  valueFrom: {secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 }}}}
{{- end }}

{{- define "grl.container" -}}
{{- $nats := .root.Values.nats }}
{{- $kafka := .kafka | default dict -}}
name: {{ first .args }}
image: {{ .root.Values.image | quote }}
args:
  {{- range concat .args (.values.extraArgs | default list) }}
  - {{ quote . }}
  {{- end }}
env:
  - {name: GRL_LOG_FORMAT, value: json}
  - {name: GRL_NATS, value: {{ quote $nats.url }}}
  {{- if $nats.caSecret }}
  - {name: GRL_NATS_CA, value: /etc/grl/nats-ca/ca.crt}
  {{- end }}
  {{- if $nats.certSecret }}
  - {name: GRL_NATS_CERT, value: /etc/grl/nats-cert/tls.crt}
  - {name: GRL_NATS_KEY, value: /etc/grl/nats-cert/tls.key}
  {{- end }}
  {{- if $nats.credsSecret }}
  - {name: GRL_NATS_CREDS, value: /etc/grl/nats-creds/{{ .user }}}
  {{- end }}
  {{- with $nats.passwordSecret }}
  - {name: GRL_NATS_USER, value: {{ $.user }}}
  {{- include "grl.fromSecret" (list "GRL_NATS_PASSWORD" . $.user) | nindent 2 }}
  {{- end }}
  {{- with $kafka.brokers }}
  - {name: GRL_KAFKA, value: {{ quote . }}}
  - {name: GRL_KAFKA_TLS, value: {{ quote $kafka.tls }}}
  {{- end }}
  {{- if $kafka.caSecret }}
  - {name: GRL_KAFKA_CA, value: /etc/grl/kafka-ca/ca.crt}
  {{- end }}
  {{- if $kafka.certSecret }}
  - {name: GRL_KAFKA_CERT, value: /etc/grl/kafka-cert/tls.crt}
  - {name: GRL_KAFKA_KEY, value: /etc/grl/kafka-cert/tls.key}
  {{- end }}
  {{- with $kafka.saslSecret }}
  {{- include "grl.fromSecret" (list "GRL_KAFKA_SASL" . "mechanism") | nindent 2 }}
  {{- include "grl.fromSecret" (list "GRL_KAFKA_USER" . "user") | nindent 2 }}
  {{- include "grl.fromSecret" (list "GRL_KAFKA_PASSWORD" . "password") | nindent 2 }}
  {{- end }}
  {{- with .token }}
  {{- include "grl.fromSecret" (list "GRL_CONSOLE_TOKEN" . "token") | nindent 2 }}
  {{- end }}
{{- with .port }}
ports:
  - {name: admin, containerPort: {{ . }}}
# Liveness asks nothing of NATS or Kafka, so their outage restarts no pod.
startupProbe: {httpGet: {path: {{ $.started | default "/healthz" }}, port: {{ . }}}, periodSeconds: 1, failureThreshold: 120}
livenessProbe: {httpGet: {path: /healthz, port: {{ . }}}, periodSeconds: 10, timeoutSeconds: 5}
readinessProbe: {httpGet: {path: /readyz, port: {{ . }}}, periodSeconds: 2, timeoutSeconds: 2}
{{- end }}
resources: {{ .values.resources | default dict | toJson }}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- if .data }}
  - {name: data, mountPath: /data}
  {{- end }}
  {{- range include "grl.volumes" . | fromYamlArray }}
  - {name: {{ .name }}, mountPath: /etc/grl/{{ .name }}, readOnly: true}
  {{- end }}
{{- end }}

{{/* A volume of the keys that follow its name and its Secret's, if that is set. */}}
{{- define "grl.secretVolume" }}
{{- if index . 1 }}
- name: {{ index . 0 }}
  secret:
    secretName: {{ index . 1 | quote }}
    defaultMode: 288 # 0440, which fsGroup makes readable
    items:
      {{- range slice . 2 | compact }}
      - {key: {{ . }}, path: {{ . }}}
      {{- end }}
{{- end }}
{{- end }}

{{/* What is mounted under /etc/grl. Of a Secret, a pod sees only the keys that it needs. */}}
{{- define "grl.volumes" -}}
{{- $nats := .root.Values.nats }}
{{- include "grl.secretVolume" (list "nats-ca" $nats.caSecret "ca.crt") }}
{{- include "grl.secretVolume" (list "nats-cert" $nats.certSecret "tls.crt" "tls.key") }}
{{- include "grl.secretVolume" (list "nats-creds" $nats.credsSecret .user (.sidecar).user) }}
{{- include "grl.secretVolume" (list "kafka-ca" (.kafka).caSecret "ca.crt") }}
{{- include "grl.secretVolume" (list "kafka-cert" (.kafka).certSecret "tls.crt" "tls.key") }}
{{- with .files }}
- {name: {{ . }}, configMap: {name: {{ $.root.Release.Name }}-{{ . }}}}
{{- end }}
{{- end }}

{{/* A pod's spec, less its containers. */}}
{{- define "grl.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false # grl reads its flags from GRL_ variables too
terminationGracePeriodSeconds: 45 # 5 s to leave a Service, 20 for a proxy to drain, 15 to stop
imagePullSecrets: {{ toJson .root.Values.imagePullSecrets }}
nodeSelector: {{ (.zone).nodeSelector | default dict | toJson }}
securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
volumes:
  - {name: tmp, emptyDir: {}}
  {{- include "grl.volumes" . | indent 2 }}
{{- end }}
