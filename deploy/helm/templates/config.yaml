apiVersion: v1
kind: ConfigMap
metadata: {{- include "sandboxd.metadata" (list . (include "sandboxd.name" .)) | nindent 2 }}
data:
  sandboxd.toml: {{ include "sandboxd.config" . | quote }}
  pod-template.json: {{ .Values.sandboxes.podTemplate | default dict | mustToJson | quote }}
