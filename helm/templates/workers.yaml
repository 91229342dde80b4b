{{- range $name := include "sdgad.workers" . | splitList " " }}
{{- $args := eq $name "worker" | ternary (list "worker") (list "worker" "--role" $name) }}
{{- $component := dict "root" $ "name" $name "args" $args }}
---
{{ include "sdgad.workload" $component }}
---
{{ include "sdgad.disruptionBudget" $component }}
{{- end }}
