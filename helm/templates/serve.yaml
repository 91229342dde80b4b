{{- if include "sdgad.hasServe" . }}
{{- if not (.Values.serve.persistence).enabled }}
{{- fail "serve needs serve.persistence.enabled, since its spool must outlive the pod. To turn serve on in an older release, use --reset-then-reuse-values in place of --reuse-values." }}
{{- end }}
{{- $component := dict "root" . "name" "serve" "args" (list "serve") }}
{{- $given := include "sdgad.settings" $component | fromYaml }}
{{- if not (or $given.secrets.token $given.settings.token_file) }}
{{- fail "serve needs a token. Name its Secret, as in serve.secrets.token: {name: sdgad-serve, key: token}." }}
{{- end }}
{{ include "sdgad.workload" $component }}
---
{{ include "sdgad.disruptionBudget" $component }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "sdgad.metadata" $component | nindent 2 }}
spec:
  selector:
    {{- include "sdgad.selector" $component | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- /* A rule with no peers would let everyone in. */}}
{{- if and .Values.networkPolicy.enabled .Values.networkPolicy.callersFrom }}
---
# It adds to the policy of all pods, which lets Prometheus in.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sdgad.metadata" $component | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sdgad.selector" $component | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http, protocol: TCP}]
      from:
        {{- toYaml .Values.networkPolicy.callersFrom | nindent 8 }}
{{- end }}
{{- end }}
