{{- range $name := list "trainer" "rings" }}
{{- if (get $.Values $name).enabled }}
{{- $args := list $name ((get $.Values $name).reread | default false | ternary "--reread" "") | compact }}
---
{{ include "sdgad.workload" (dict "root" $ "name" $name "args" $args) }}
{{- end }}
{{- end }}
