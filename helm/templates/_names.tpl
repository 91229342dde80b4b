{{/* Short enough for a StatefulSet's name to end in -neighborhoods. */}}
{{- define "sdgad.fullname" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 38 | trimSuffix "-" -}}
{{- end }}

{{/* The long-running components of this profile. */}}
{{- define "sdgad.workers" -}}
{{- eq .Values.profile "small" | ternary "worker" "sequencer neighborhoods scorer" -}}
{{- end }}

{{/* Not empty if it has. `helm upgrade --reuse-values` brings no `serve` from an older release. */}}
{{- define "sdgad.hasServe" -}}
{{- if (.Values.serve).enabled }}yes{{ end -}}
{{- end }}

{{/* This and the templates below take `root`, and `name` for a component's objects. */}}
{{- define "sdgad.selector" -}}
app.kubernetes.io/name: {{ .root.Chart.Name }}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .name }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "sdgad.name" -}}
{{- list (include "sdgad.fullname" .root) .name | compact | join "-" -}}
{{- end }}

{{/* `labels` are added to the usual ones. */}}
{{- define "sdgad.metadata" -}}
name: {{ include "sdgad.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "sdgad.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
  helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" }}
  {{- with .labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
