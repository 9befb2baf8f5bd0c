{{/* A role's workload, its disruption budget and its network policy. _pod.tpl describes the argument. */}}
{{- define "grl.role" }}
---
apiVersion: apps/v1
kind: {{ if .data }}StatefulSet{{ else }}Deployment{{ end }}
{{ include "grl.metadata" . }}
spec:
  replicas: {{ .values.replicas }}
  # Time for a new replica to hear whole seconds, and to show that it does not crash.
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "grl.labels" . | nindent 6 }}
  {{- if .data }}
  serviceName: {{ include "grl.name" . }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote .values.storage }}}}
        {{- with .values.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- else }}
  # A new replica is warm before an old one goes, so limits hold through an upgrade.
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- end }}
  template:
    metadata:
      labels: {{- include "grl.labels" . | nindent 8 }}
      {{- if not .token }}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: {{ quote .port }}}
      {{- end }}
    spec:
      {{- include "grl.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "grl.labels" . | nindent 14 }}
      containers:
        - {{ include "grl.container" . | indent 10 | trim }}
{{- if gt (int .values.replicas) 1 }}
{{- include "grl.budget" . }}
{{- end }}
{{- include "grl.networkPolicy" . }}
{{- end }}

{{- define "grl.budget" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "grl.metadata" . }}
spec:
  maxUnavailable: 1
  # With NATS down no replica is ready, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "grl.labels" . | nindent 6 }}
{{- end }}

{{/* Admits the chosen peers to a role's ports, and anyone to the port named public. */}}
{{- define "grl.networkPolicy" }}
{{- if .root.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "grl.metadata" . }}
spec:
  podSelector:
    matchLabels: {{- include "grl.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- /* A rule with no peers would admit everyone. */}}
    {{- with concat .root.Values.networkPolicy.from (.values.from | default list) }}
    - from: {{ toJson . }}
      ports:
        {{- range append (values ($.ports | default dict)) $.port | uniq | sortAlpha }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
    {{- with .public }}
    - ports: [{port: {{ . }}}]
    {{- end }}
{{- end }}
{{- end }}

{{/* A Service for a role, on its ports: a dict of names and numbers. */}}
{{- define "grl.service" }}
---
apiVersion: v1
kind: Service
{{ include "grl.metadata" . }}
spec:
  {{- if .data }}
  clusterIP: None
  {{- end }}
  selector: {{- include "grl.labels" . | nindent 4 }}
  ports:
    {{- range $name, $port := .ports }}
    - {name: {{ $name }}, port: {{ $port }}}
    {{- end }}
{{- end }}

{{/* A ConfigMap of the files in the values under name. */}}
{{- define "grl.files" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "grl.metadata" . }}
data: {{- get .root.Values .name | toYaml | nindent 2 }}
{{- end }}
