{{- if .Values.monitoring.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sdgad.metadata" (dict "root" . "name" "dashboard" "labels" .Values.monitoring.dashboard.labels) | nindent 2 }}
data:
  sdgad.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
