{{- if .Values.sandboxes.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "sandboxd.sandboxNamespace" . | quote }}
  labels: {{- include "sandboxd.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
{{- end }}
{{- $hard := dict }}
{{- range $resource, $amount := .Values.sandboxes.quota }}
{{- if not (kindIs "invalid" $amount) }}{{ $_ := set $hard $resource (mustToJson $amount | trimAll "\"") }}{{ end }}
{{- end }}
{{- with $hard }}
---
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "sandboxd.sandboxMetadata" (list $ "sandboxd") | nindent 2 }}
spec:
  hard: {{ mustToJson . }}
{{- end }}
