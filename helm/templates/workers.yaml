{{- range $name := include "sdgad.workers" . | splitList " " }}
{{- $args := eq $name "worker" | ternary (list "worker") (list "worker" "--role" $name) }}
{{- $component := dict "root" $ "name" $name "args" $args }}
---
{{ include "sdgad.workload" $component }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "sdgad.metadata" $component | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "sdgad.selector" $component | nindent 6 }}
{{- end }}
