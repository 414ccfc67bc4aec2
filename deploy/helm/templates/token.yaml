{{- if not .Values.adminToken.existingSecret }}
{{- $name := include "sandboxd.tokenSecret" . }}
{{- $old := lookup "v1" "Secret" .Release.Namespace $name }}
apiVersion: v1
kind: Secret
metadata: {{- include "sandboxd.metadata" (list . $name) | nindent 2 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 48 | b64enc) $old | quote }}
{{- end }}
