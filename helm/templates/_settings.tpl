{{/*
A component's settings and secrets, as YAML: the chart's own choices, under the site's, under the
component's. A later layer replaces a key of either kind, and null takes it away.
*/}}
{{- define "sdgad.settings" -}}
{{- $own := get .root.Values .name }}
{{- $settings := dict }}
{{- $secrets := dict }}
{{- if .serves }}
{{- $_ := set $settings "http_host" "0.0.0.0" }}
{{- end }}
{{- if hasKey $own "gpu" }}
{{- $_ := set $settings "device" ($own.gpu.enabled | ternary "cuda" "cpu") }}
{{- end }}
{{- if and (eq .name "neighborhoods") $own.staticMembership }}
{{- $_ := set $settings "session_timeout_s" 30 }}
{{- end }}
{{- range $layer := list .root.Values $own }}
{{- range $key, $value := $layer.settings }}
{{- $_ := unset $secrets $key }}
{{- $_ := set $settings $key $value }}
{{- end }}
{{- range $key, $value := $layer.secrets }}
{{- $_ := unset $settings $key }}
{{- $_ := set $secrets $key $value }}
{{- end }}
{{- end }}
{{- if ne .name "serve" }}
{{- $_ := unset $secrets "token" }}
{{- end }}
{{- range $layer := list $settings $secrets }}
{{- range $key, $value := $layer }}
{{- if kindIs "invalid" $value }}{{ $_ := unset $layer $key }}{{ end }}
{{- end }}
{{- end }}
{{- dict "settings" $settings "secrets" $secrets | toYaml }}
{{- end }}

{{/* A value as a variable's text. The kubelet would expand $(NAME), and reads $$ as $. */}}
{{- define "sdgad.text" -}}
{{- $words := list }}
{{- range kindIs "slice" . | ternary . (list .) }}
{{- $words = append $words (kindIs "string" . | ternary . (toJson .)) }}
{{- end }}
{{- join "," $words | replace "$" "$$" | toJson }}
{{- end }}

{{/* For a secret that is mounted as a file, the variable that names it. Other secrets have none. */}}
{{- define "sdgad.fileVariable" -}}
{{- if hasSuffix "_location" . }}SDGAD_{{ upper . }}
{{- else if regexMatch "(password|secret|token)$" . }}SDGAD_{{ upper . }}_FILE
{{- end }}
{{- end }}

{{/* A variable that follows the container's limit of a resource, or else its request. */}}
{{- define "sdgad.follows" -}}
{{- $bound := "" }}
{{- range list "requests" "limits" }}
{{- if dig . $.resource nil ($.resources | default dict) }}{{ $bound = . }}{{ end }}
{{- end }}
{{- if $bound }}
- name: {{ .variable }}
  valueFrom:
    resourceFieldRef:
      resource: {{ $bound }}.{{ .resource }}
      divisor: {{ eq .resource "memory" | ternary "1Mi" "1" | quote }}
{{- end }}
{{- end }}

{{/* Settings are in the pod itself, so a change restarts it. An empty one clears the site's. */}}
{{- define "sdgad.env" -}}
{{- $own := get .root.Values .name }}
{{- $given := include "sdgad.settings" . | fromYaml }}
{{- $keepsState := has .name (list "neighborhoods" "worker" "serve") }}
{{- range $key, $value := $given.settings }}
- name: SDGAD_{{ upper $key }}
  value: {{ include "sdgad.text" $value }}
{{- end }}
{{- range $key, $secret := $given.secrets }}
{{- with include "sdgad.fileVariable" $key }}
- name: {{ . }}
  value: /etc/sdgad/{{ $key }}
{{- else }}
- name: SDGAD_{{ upper $key }}
  valueFrom:
    secretKeyRef: {{ toJson $secret }}
{{- end }}
{{- end }}
{{- $cpu := dict "resources" $own.resources "resource" "cpu" }}
{{- include "sdgad.follows" (set $cpu "variable" "OMP_NUM_THREADS") }}
{{- if and (hasKey $own "gpu") (not $given.settings.threads) }}
{{- include "sdgad.follows" (set $cpu "variable" "SDGAD_THREADS") }}
{{- end }}
{{- if and $keepsState (not $given.settings.memory_mb) }}
{{- include "sdgad.follows" (dict "resources" $own.resources "resource" "memory" "variable" "SDGAD_MEMORY_MB") }}
{{- end }}
{{- if $own.staticMembership }}
- name: SDGAD_INSTANCE_ID
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
{{- end }}
{{- if $own.persistence }}
- name: SDGAD_DATA_DIR
  value: /var/lib/sdgad
{{- end }}
{{- if and $own.persistence $keepsState }}
# Compiled code outlives the pod, which shortens a restart.
- name: NUMBA_CACHE_DIR
  value: /var/lib/sdgad/numba
{{- end }}
{{- if .serves }}
- name: SDGAD_HTTP_PORT
  value: "8080"
{{- end }}
{{- with .root.Values.pods.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}
