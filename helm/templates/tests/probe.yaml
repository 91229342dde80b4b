{{- $args := list "probe" "--timeout-s" (.Values.test.timeoutSeconds | int | toString) }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" -}}
apiVersion: v1
kind: Pod
{{ include "sdgad.pod" (dict "root" . "name" "test" "args" $args "annotations" $hook "named" true) }}
