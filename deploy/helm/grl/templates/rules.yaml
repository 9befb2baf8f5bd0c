{{- if .Values.rules }}
{{- $job := dict "root" $ "values" dict "files" "rules" "name" "rules" "user" "operator"
  "args" (list "rules" "apply" "/etc/grl/rules" "--author=helm" (printf "--reason=release %s, revision %d" .Release.Name .Release.Revision)) }}
{{- include "grl.files" $job }}
---
apiVersion: batch/v1
kind: Job
{{ include "grl.metadata" $job }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
spec:
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
      {{- include "grl.pod" $job | nindent 6 }}
      containers:
        - {{ include "grl.container" $job | indent 10 | trim }}
{{- end }}
