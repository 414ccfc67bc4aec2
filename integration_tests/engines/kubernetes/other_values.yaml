# Values for the chart that take the other branch of each choice.
image:
  repository: registry.test:5000/team/sandboxd
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
imagePullSecrets: [{name: registry}]
secretMounts: [keys, more.keys]
sandboxes:
  namespace: default
  createNamespace: false
  networkPolicy: "off"
  quota: {pods: null, limits.cpu: null, limits.memory: 2000000000000}
tls: {existingSecret: own-tls}
adminToken: {existingSecret: own-token}
service:
  type: LoadBalancer
  port: 443
  annotations: {example.com/internal: "true"}
  loadBalancerSourceRanges: [192.0.2.0/24]
bindAddress: 0.0.0.0
persistence: {existingClaim: own-state}
serviceAccount:
  annotations: {example.com/role: sandboxd}
podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: 1000000000}
env: [{name: TZ, value: UTC}]
podAnnotations: {example.com/note: "a: b"}
podLabels: {team: agents}
affinity:
  podAntiAffinity: {}
tolerations: [{operator: Exists}]
priorityClassName: high
