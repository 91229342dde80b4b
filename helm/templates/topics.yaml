{{- if .Values.topics.create }}
{{- $args := list "topics" "create" "--partitions" (.Values.topics.partitions | int | toString) }}
{{- with .Values.topics.replicationFactor }}
{{- $args = concat $args (list "--replication-factor" (int . | toString)) }}
{{- end }}
{{- $component := dict "root" . "name" "topics" "args" $args -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "sdgad.metadata" $component | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    # A failed one stays, with its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    {{- include "sdgad.pod" $component | nindent 4 }}
{{- end }}
