# Prometheus and promtool, which judge the daemon's metrics and the rules in deploy/prometheus.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - prometheus=2.34
