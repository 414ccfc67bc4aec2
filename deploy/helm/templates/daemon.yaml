{{- $name := include "sandboxd.name" . }}
{{- $ports := include "sandboxd.ports" . | fromYaml }}
{{- $labels := include "sandboxd.labels" . | fromYaml }}
{{- range $key, $value := .Values.podLabels }}
{{- if hasKey $labels $key }}{{ fail (printf "podLabels: %s is the chart's to set" $key) }}{{ end }}
{{- $_ := set $labels $key $value }}
{{- end }}
{{- $sum := dict "sandboxd/config-sha256" (include (print .Template.BasePath "/config.yaml") . | sha256sum) }}
# One daemon owns the state. A StatefulSet starts no pod until the one before it has surely stopped.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "sandboxd.metadata" (list . $name) | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ printf "%s-metrics" $name | quote }}
  # Otherwise a pod that cannot start, as with a bad config, would hold up the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "sandboxd.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ mustToJson $labels }}
      annotations: {{ merge $sum (.Values.podAnnotations | default dict) | mustToJson }}
    spec:
      serviceAccountName: {{ quote $name }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
      {{- with index $.Values $key }}
      {{ $key }}: {{ mustToJson . }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        # Otherwise the kubelet would open the state's files to the group at each start.
        fsGroupChangePolicy: OnRootMismatch
        {{- range $key, $value := .Values.podSecurityContext }}
        {{ $key }}: {{ mustToJson $value }}
        {{- end }}
      containers:
        - name: sandboxd
          image: {{ include "sandboxd.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [--config, /etc/sandboxd/config/sandboxd.toml]
          {{- range $key := list "env" "resources" }}
          {{- with index $.Values $key }}
          {{ $key }}: {{ mustToJson . }}
          {{- end }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: grpc, containerPort: {{ $ports.grpc }}}
            - {name: metrics, containerPort: {{ $ports.metrics }}}
          # Not /readyz, since a drain outlasts a restart.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            # The daemon makes a folder of its own in it, since the volume's root is root's.
            - {name: state, mountPath: /var/lib/sandboxd}
            - {name: run, mountPath: /run/sandboxd}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/sandboxd/config, readOnly: true}
            - {name: tls, mountPath: /etc/sandboxd/tls, readOnly: true}
            - {name: admin, mountPath: /etc/sandboxd/admin, readOnly: true}
            {{- range $index, $secret := .Values.secretMounts }}
            - {name: secret-{{ $index }}, mountPath: /etc/sandboxd/secrets/{{ $secret }}, readOnly: true}
            {{- end }}
      volumes:
        - name: state
          persistentVolumeClaim: {claimName: {{ include "sandboxd.claim" . | quote }}}
        - name: run
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: tmp
          emptyDir: {}
        - name: config
          configMap: {name: {{ quote $name }}}
        # 288 is mode 0440. The files are root's, and the daemon reads them through fsGroup.
        - name: tls
          secret: {secretName: {{ include "sandboxd.tlsSecret" . | quote }}, defaultMode: 288}
        - name: admin
          secret: {secretName: {{ include "sandboxd.tokenSecret" . | quote }}, defaultMode: 288}
        {{- range $index, $secret := .Values.secretMounts }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 288}
        {{- end }}
