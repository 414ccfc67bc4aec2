{{- $tls := .Values.tls }}
{{- if $tls.existingSecret }}
{{- if or $tls.dnsNames $tls.ipAddresses }}
{{- fail "tls.dnsNames and tls.ipAddresses cannot change the certificate of tls.existingSecret; leave them out" }}
{{- end }}
{{- else }}
{{- $name := include "sandboxd.name" . }}
{{- $days := 3650 }}

{{- /* The authority is kept, so that clients go on trusting a certificate with new names. */}}
{{- $authority := "" }}
{{- with (lookup "v1" "Secret" .Release.Namespace (printf "%s-ca" $name)).data }}
{{- $authority = buildCustomCert (index . "tls.crt") (index . "tls.key") }}
{{- else }}
{{- $authority = genCAWithKey (printf "%s-ca" $name) $days (genPrivateKey "ecdsa") }}
{{- end }}

{{- $service := printf "%s.%s" $name .Release.Namespace }}
{{- $hosts := concat (list "localhost" $name $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service)) $tls.dnsNames | uniq }}
{{- $addresses := concat (list "127.0.0.1" "::1") $tls.ipAddresses | uniq }}
{{- $names := concat $hosts $addresses | sortAlpha | join "," }}
{{- $old := lookup "v1" "Secret" .Release.Namespace (include "sandboxd.tlsSecret" .) }}
{{- $data := $old.data }}
{{- if or (ne (dig "metadata" "annotations" "sandboxd/names" "" $old) $names) (ne (dig "data" "ca.crt" "" $old) (b64enc $authority.Cert)) }}
{{- $new := genSignedCertWithKey $name $addresses $hosts $days $authority (genPrivateKey "ecdsa") }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata: {{- include "sandboxd.metadata" (list . (printf "%s-ca" $name)) | nindent 2 }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $authority.Cert }}
  tls.key: {{ b64enc $authority.Key }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "sandboxd.metadata" (list . (include "sandboxd.tlsSecret" .)) | nindent 2 }}
  annotations:
    sandboxd/names: {{ quote $names }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
