{{/* The daemon's config file: the value `config`, and the keys that must agree with the chart's objects. */}}
{{- define "sandboxd.config" -}}
{{- $ports := include "sandboxd.ports" . | fromYaml }}
{{- $host := eq .Values.bindAddress "::" | ternary "[::]" .Values.bindAddress }}
{{- $own := dict
  "listen" (list "unix:/run/sandboxd/sandboxd.sock" (printf "%s:%v" $host $ports.grpc))
  "state_dir" (printf "/var/lib/sandboxd/%s" .Values.persistence.folder)
  "metrics.listen" (printf "%s:%v" $host $ports.metrics)
  "tls.certificate" "/etc/sandboxd/tls/tls.crt"
  "tls.key" "/etc/sandboxd/tls/tls.key"
  "backends.kubernetes.kubeconfig" nil
  "backends.kubernetes.namespace" (include "sandboxd.sandboxNamespace" .)
  "backends.kubernetes.guest_image" (include "sandboxd.image" .)
  "backends.kubernetes.pod_template" "/etc/sandboxd/config/pod-template.json"
  "backends.kubernetes.network_policy" .Values.sandboxes.networkPolicy
  "backends.kubernetes.canary_port" $ports.canary
}}
{{- $config := deepCopy .Values.config }}
{{- range $path, $value := $own }}
  {{- $keys := splitList "." $path }}
  {{- $table := $config }}
  {{- range initial $keys }}
    {{- if kindIs "invalid" (index $table .) }}{{ $_ := set $table . dict }}{{ end }}
    {{- $table = index $table . }}
    {{- if not (kindIs "map" $table) }}{{ fail (printf "%q in config must be a mapping" .) }}{{ end }}
  {{- end }}
  {{- if hasKey $table (last $keys) }}
    {{- fail (printf "config.%s is the chart's to set; docs/helm.md names the value that takes its place" $path) }}
  {{- end }}
  {{- $_ := set $table (last $keys) $value }}
{{- end }}
{{- $admin := dict "token_file" "/etc/sandboxd/admin/token" "token_name" "admin" "roles" (list "admin" "user") }}
{{- $_ := set $config "callers" (prepend ($config.callers | default list) $admin) }}
{{- include "sandboxd.toml.table" (list $config list) }}
{{- end }}
