# docs/helm.md explains these. A key that is not here is refused.

# The image of `tools/dev package`. It also brings the guest into each sandbox's pod.
image:
  repository: sandboxd
  tag: ""      # The chart's appVersion if empty.
  digest: ""   # Such as sha256:...; it takes the place of the tag.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The daemon's config file, as YAML. It must leave out the keys that the chart sets.
config:
  profile: production
  default_backend: kubernetes
  log:
    format: json
  defaults:
    cpus: 1
    memory: 2GiB
    processes: 0   # Only the kubelet's podPidsLimit can bound a pod's processes.
  backends:
    linux:
      enabled: false
    kubernetes:
      image: docker.io/library/python:3.13-slim

# Secrets of the release's namespace. Each key is the file /etc/sandboxd/secrets/SECRET/KEY.
secretMounts: []

sandboxes:
  namespace: ""   # NAME-sandboxes if empty. It is for this release alone.
  createNamespace: true
  networkPolicy: probe   # Or vouched, or "off".
  # The `hard` of its ResourceQuota. Null takes an entry away.
  quota:
    pods: 50
    limits.cpu: 50
    limits.memory: 104Gi
  podTemplate: {}

tls:
  # With tls.crt and tls.key. If empty, the chart makes an authority and a certificate.
  existingSecret: ""
  # Further names for the certificate that the chart makes.
  dnsNames: []
  ipAddresses: []

adminToken:
  # With the key `token`. If empty, the chart makes a token.
  existingSecret: ""

service:
  type: ClusterIP
  port: 7443
  annotations: {}
  loadBalancerSourceRanges: []
# IPv6 and IPv4. On nodes whose kernel has no IPv6, use 0.0.0.0.
bindAddress: "::"

persistence:
  existingClaim: ""
  storageClass: null   # The cluster's default.
  size: 10Gi
  accessMode: ReadWriteOnce   # Or ReadWriteOncePod, where the driver has it.
  folder: state   # The state folder in the volume. Change it to start from a restored one.

# Of the daemon's pod.
serviceAccount:
  annotations: {}
resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 2Gi
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
env: []
podAnnotations: {}
podLabels: {}
nodeSelector:
  kubernetes.io/os: linux
  kubernetes.io/arch: amd64
affinity: {}
tolerations: []
priorityClassName: ""
