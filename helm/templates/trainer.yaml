{{- if .Values.trainer.enabled }}
{{- include "sdgad.workload" (dict "root" . "name" "trainer" "args" (list "trainer")) }}
{{- end }}
