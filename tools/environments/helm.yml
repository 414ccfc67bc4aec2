# Helm, which lints, packs and installs the chart.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - kubernetes-helm=4.2.0
