{{- range $name := list "trainer" "rings" }}
{{- if (get $.Values $name).enabled }}
---
{{ include "sdgad.workload" (dict "root" $ "name" $name "args" (list $name)) }}
{{- end }}
{{- end }}
