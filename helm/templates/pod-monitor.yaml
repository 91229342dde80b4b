{{- if .Values.monitoring.podMonitor.enabled }}
{{- $monitor := .Values.monitoring.podMonitor -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "sdgad.metadata" (dict "root" . "labels" $monitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sdgad.selector" (dict "root" .) | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ $monitor.interval }}
{{- end }}
