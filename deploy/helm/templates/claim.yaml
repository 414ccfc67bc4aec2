{{- $volume := .Values.persistence }}
{{- if not $volume.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "sandboxd.metadata" (list . (include "sandboxd.claim" .)) | nindent 2 }}
  annotations:
    # It holds the audit trail, the tenants and their tokens.
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ $volume.accessMode }}]
  {{- if kindIs "string" $volume.storageClass }}
  storageClassName: {{ quote $volume.storageClass }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote $volume.size }}
{{- end }}
