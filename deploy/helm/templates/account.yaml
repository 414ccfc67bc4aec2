{{- $name := include "sandboxd.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "sandboxd.metadata" (list . $name) | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ mustToJson . }}
  {{- end }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "sandboxd.sandboxMetadata" (list . $name) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, get, list, watch]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
  {{- if ne .Values.sandboxes.networkPolicy "off" }}
  # The chart writes the policies, so the daemon can check them but not open them.
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "sandboxd.sandboxMetadata" (list . $name) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }}}
