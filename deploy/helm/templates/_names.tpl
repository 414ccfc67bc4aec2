{{/* The name of the release's objects. A StatefulSet's can have at most 52 characters. */}}
{{- define "sandboxd.name" -}}
{{- $name := .Release.Name }}
{{- if not (contains "sandboxd" $name) }}{{ $name = printf "%s-sandboxd" $name }}{{ end }}
{{- $name | replace "." "-" | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "sandboxd.sandboxNamespace" -}}
{{- $namespace := .Values.sandboxes.namespace | default (printf "%s-sandboxes" (include "sandboxd.name" .)) }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "sandboxes.namespace must not be the release's own: whoever makes pods in a namespace can read its Secrets" }}
{{- end }}
{{- $namespace }}
{{- end }}

{{- define "sandboxd.tlsSecret" -}}
{{- .Values.tls.existingSecret | default (printf "%s-tls" (include "sandboxd.name" .)) }}
{{- end }}

{{- define "sandboxd.tokenSecret" -}}
{{- .Values.adminToken.existingSecret | default (printf "%s-admin" (include "sandboxd.name" .)) }}
{{- end }}

{{- define "sandboxd.claim" -}}
{{- .Values.persistence.existingClaim | default (printf "%s-state" (include "sandboxd.name" .)) }}
{{- end }}

{{- define "sandboxd.image" -}}
{{- $image := .Values.image }}
{{- if $image.digest }}
{{- printf "%s@%s" $image.repository $image.digest }}
{{- else }}
{{- $tag := $image.tag | default .Chart.AppVersion }}
{{- printf "%s:%s" $image.repository (required "set image.tag, or install the chart that `tools/dev package` makes" $tag) }}
{{- end }}
{{- end }}

{{- define "sandboxd.ports" -}}
grpc: 7443
metrics: 9464
canary: 7444
{{- end }}

{{- define "sandboxd.selector" -}}
app.kubernetes.io/name: sandboxd
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "sandboxd.labels" -}}
{{ include "sandboxd.selector" . }}
app.kubernetes.io/managed-by: {{ quote .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | quote }}
{{- end }}

{{/* Takes the root, and the object's name. */}}
{{- define "sandboxd.metadata" -}}
name: {{ quote (last .) }}
namespace: {{ quote (first .).Release.Namespace }}
labels: {{- include "sandboxd.labels" (first .) | nindent 2 }}
{{- end }}

{{/* The same, in the sandboxes' namespace. */}}
{{- define "sandboxd.sandboxMetadata" -}}
name: {{ quote (last .) }}
namespace: {{ include "sandboxd.sandboxNamespace" (first .) | quote }}
labels: {{- include "sandboxd.labels" (first .) | nindent 2 }}
{{- end }}
