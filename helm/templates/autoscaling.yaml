{{- range $name, $source := dict "neighborhoods" "frames" "scorer" "contexts" }}
{{- $scaling := (get $.Values $name).autoscaling }}
{{- if and $scaling.enabled (eq $.Values.profile "split") }}
{{- $component := dict "root" $ "name" $name }}
{{- $settings := (include "sdgad.settings" $component | fromYaml).settings }}
{{- $prefix := $settings.prefix | default "sdgad" }}
{{- $most := min $.Values.topics.partitions ($scaling.maxReplicas | default $.Values.topics.partitions) }}
{{- if and (ne ($settings.security_protocol | default "PLAINTEXT") "PLAINTEXT") (not $scaling.authentication) }}
{{- fail (printf "KEDA cannot reach secured brokers without %s.autoscaling.authentication." $name) }}
{{- end }}
{{- /* KEDA dials from its own namespace, and takes no scheme. */}}
{{- $brokers := list }}
{{- range $settings.brokers }}
{{- $address := regexReplaceAll "^\\w+://" . "" }}
{{- $brokers = append $brokers (regexReplaceAll "^([\\w-]+)(:\\d+)?$" $address (printf "${1}.%s.svc${2}" $.Release.Namespace)) }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "sdgad.metadata" $component | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: {{ include "sdgad.kind" $component }}
    name: {{ include "sdgad.name" $component }}
  minReplicaCount: {{ min $most (max 1 (get $.Values $name).replicas) }}
  maxReplicaCount: {{ $most }}
  advanced:
    horizontalPodAutoscalerConfig:
      # Each change is a rebalance, during which the lag grows.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 120
        scaleDown:
          stabilizationWindowSeconds: 1800
  triggers:
    # The sequencer's lead bounds the lag, so it shows whether the pods keep up, and not their number.
    - type: kafka
      metricType: Value
      metadata:
        bootstrapServers: {{ join "," $brokers | quote }}
        consumerGroup: {{ printf "%s.%s" $prefix $name | quote }}
        topic: {{ printf "%s.%s" $prefix $source | quote }}
        lagThreshold: {{ mul $scaling.lagPerPartition $.Values.topics.partitions | quote }}
      {{- with $scaling.authentication }}
      authenticationRef:
        name: {{ quote . }}
      {{- end }}
{{- end }}
{{- end }}
