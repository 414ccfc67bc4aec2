# Programs that the tests and the benchmark run beside sandboxd.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bubblewrap=0.11
  - grpcurl=1.9
