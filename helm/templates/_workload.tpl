{{/* A component with a volume is a StatefulSet, and one without is a Deployment. */}}
{{- define "sdgad.kind" -}}
{{- hasKey (get .root.Values .name) "persistence" | ternary "StatefulSet" "Deployment" -}}
{{- end }}

{{/* Takes `root`, `name` and `args`. */}}
{{- define "sdgad.workload" -}}
{{- $own := get .root.Values .name -}}
apiVersion: apps/v1
kind: {{ include "sdgad.kind" . }}
metadata:
  {{- include "sdgad.metadata" . | nindent 2 }}
spec:
  {{- if not (dig "autoscaling" "enabled" false $own) }}
  replicas: {{ dig "replicas" 1 $own | int }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "sdgad.selector" . | nindent 6 }}
  # A new pod is ready while it waits, so let it show that it stays up before the next is stopped.
  # Some versions of Kubernetes ignore this for a parallel StatefulSet.
  minReadySeconds: 10
  {{- if $own.persistence }}
  serviceName: {{ include "sdgad.fullname" .root }}
  podManagementPolicy: Parallel
  {{- if $own.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $own.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ $own.persistence.size | quote }}
  {{- end }}
  {{- else }}
  strategy:
    type: RollingUpdate
    {{- if dig "gpu" "enabled" false $own }}
    # There may be no spare GPU for one more pod.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  {{- end }}
  template:
    {{- include "sdgad.pod" (dict "root" .root "name" .name "args" .args "serves" true) | nindent 4 }}
{{- end }}

{{- define "sdgad.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "sdgad.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "sdgad.selector" . | nindent 6 }}
{{- end }}
