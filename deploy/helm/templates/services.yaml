{{- $name := include "sandboxd.name" . }}
{{- $service := .Values.service }}
apiVersion: v1
kind: Service
metadata: {{- include "sandboxd.metadata" (list . $name) | nindent 2 }}
  {{- with $service.annotations }}
  annotations: {{ mustToJson . }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- with $service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ mustToJson . }}
  {{- end }}
  # A daemon that drains is not ready, but it alone can serve its sandboxes.
  publishNotReadyAddresses: true
  selector: {{- include "sandboxd.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: {{ int $service.port }}, targetPort: grpc, appProtocol: tls}
---
# Metrics have no authentication, so they stay off a Service that may be a load balancer.
apiVersion: v1
kind: Service
metadata: {{- include "sandboxd.metadata" (list . (printf "%s-metrics" $name)) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "sandboxd.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ (include "sandboxd.ports" . | fromYaml).metrics }}, targetPort: metrics}
