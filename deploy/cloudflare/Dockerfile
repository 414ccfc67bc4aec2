# Add what your workloads need. sandboxd needs a shell, GNU coreutils, tar and `mountpoint`, and for
# volumes fuse3 and s3fs.
FROM docker.io/library/debian:12-slim
# `Files` and `S3Mount` run this program. Its version must be that of the package in package.json.
COPY --from=docker.io/cloudflare/sandbox:1.0.3 /usr/local/bin/sandbox-shim /usr/local/bin/
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates curl fuse3 git python3 s3fs \
  && rm -rf /var/lib/apt/lists/* \
  && useradd --create-home --uid 1000 sandbox \
  && install -d -o sandbox -g sandbox /workspace
USER sandbox
WORKDIR /workspace
# The first process must reap orphans, as a shell does while it waits.
CMD ["/bin/sh", "-c", "sleep infinity & wait"]
