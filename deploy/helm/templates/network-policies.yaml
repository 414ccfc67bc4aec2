{{- if ne .Values.sandboxes.networkPolicy "off" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "sandboxd.sandboxMetadata" (list . "sandboxd-deny-all") | nindent 2 }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# Before each create, the daemon checks that this has exactly this spec.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "sandboxd.sandboxMetadata" (list . "sandboxd-isolated") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {sandboxd/isolated: "true"}
  policyTypes: [Ingress, Egress]
{{- end }}
{{- if eq .Values.sandboxes.networkPolicy "probe" }}
---
# The probe needs one pod that can reach the daemon's canary. The rule names no peer, since the probe
# may run before the network plug-in has learnt the new daemon's address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "sandboxd.sandboxMetadata" (list . "sandboxd-probe") | nindent 2 }}
spec:
  podSelector:
    matchExpressions:
      - {key: sandboxd/owner, operator: Exists}
      - {key: sandboxd/isolated, operator: DoesNotExist}
  policyTypes: [Egress]
  egress:
    - ports: [{protocol: TCP, port: {{ (include "sandboxd.ports" . | fromYaml).canary }}}]
{{- end }}
