{{/*
Values as TOML. Helm's toToml will not do: it writes a values file's whole numbers as floats.
A null leaves its key out.
*/}}

{{- define "sandboxd.toml.key" -}}
{{- if regexMatch "^[A-Za-z0-9_-]+$" . }}{{ . }}{{ else }}{{ include "sandboxd.toml.value" . }}{{ end }}
{{- end }}

{{/* On one line. A scalar is written as in JSON, but TOML also wants DEL escaped. */}}
{{- define "sandboxd.toml.value" -}}
{{- $parts := list }}
{{- if kindIs "map" . }}
  {{- range $key, $value := . }}
    {{- if not (kindIs "invalid" $value) }}
      {{- $parts = printf "%s = %s" (include "sandboxd.toml.key" $key) (include "sandboxd.toml.value" $value) | append $parts }}
    {{- end }}
  {{- end }}
  {{- printf "{%s}" (join ", " $parts) }}
{{- else if kindIs "slice" . }}
  {{- range . }}
    {{- if kindIs "invalid" . }}{{ fail "a list in config has an empty item" }}{{ end }}
    {{- $parts = include "sandboxd.toml.value" . | append $parts }}
  {{- end }}
  {{- printf "[%s]" (join ", " $parts) }}
{{- else }}
  {{- mustToJson . | replace "\x7f" "\\u007f" }}
{{- end }}
{{- end }}

{{/* Takes a table, and the keys that lead to it. */}}
{{- define "sandboxd.toml.table" -}}
{{- $path := last . }}
{{- range $key, $value := first . }}
  {{- if not (or (kindIs "map" $value) (kindIs "invalid" $value)) }}
    {{- printf "%s = %s\n" (include "sandboxd.toml.key" $key) (include "sandboxd.toml.value" $value) }}
  {{- end }}
{{- end }}
{{- range $key, $value := first . }}
  {{- if kindIs "map" $value }}
    {{- $inner := include "sandboxd.toml.key" $key | append $path }}
    {{- printf "\n[%s]\n" (join "." $inner) }}
    {{- include "sandboxd.toml.table" (list $value $inner) }}
  {{- end }}
{{- end }}
{{- end }}
