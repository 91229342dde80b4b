# It names the StatefulSets' pods. Callers of `serve` have a Service of their own.
apiVersion: v1
kind: Service
metadata:
  {{- include "sdgad.metadata" (dict "root" .) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "sdgad.selector" (dict "root" .) | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
