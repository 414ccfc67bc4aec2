# Add what your workloads need. sandboxd needs a shell and GNU coreutils.
FROM docker.io/library/debian:12-slim
# `Files` runs this program. Its version must be that of the package in package.json.
COPY --from=docker.io/cloudflare/sandbox:1.0.3 /usr/local/bin/sandbox-shim /usr/local/bin/
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates curl git python3 \
  && rm -rf /var/lib/apt/lists/* \
  && useradd --create-home --uid 1000 sandbox \
  && install -d -o sandbox -g sandbox /workspace
USER sandbox
WORKDIR /workspace
# The first process must reap orphans, as a shell does while it waits.
CMD ["/bin/sh", "-c", "sleep infinity & wait"]
