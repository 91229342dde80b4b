# It names the StatefulSets' pods. Nothing is served but health and metrics.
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
