// `sandbox-shim s3-mount`, as the package's S3Mount speaks to it. It names a route, and acts once
// it hears on stdin that the Worker intercepts that.

export const SHIM = "/usr/local/bin/sandbox-shim";

const encoder = new TextEncoder();

function frame(envelope) {
  const payload = encoder.encode(JSON.stringify(envelope));
  const bytes = new Uint8Array([...encoder.encode("SBXF"), 1, 2, 0, 0, 0, 0, ...payload]);
  new DataView(bytes.buffer).setUint32(6, payload.length, true);
  return bytes;
}

export function runShim([, , verb, argument], user, remote, gateways) {
  const [input, output] = [new TransformStream(), new TransformStream()];
  const writer = output.writable.getWriter();
  const request = verb === "mount" ? JSON.parse(argument) : {};
  const routeId = request.candidateRouteId ?? "earlier";

  const act = async () => {
    if (user !== "0:0") throw new Error("only root can mount");
    if (verb === "unmount") return remote.call("POST", "/unmount", argument);
    // Whatever it was told stays on the container's disk.
    await remote.file("PUT", `/tmp/s3-mount-${routeId}`, argument);
    const { source, keyPrefix: prefix, access } = request.configuration;
    const host = `s3-${routeId}.sandbox.internal`;
    const mount = { ...source, prefix, path: request.mountPath, readOnly: access === "read-only" };
    return remote.mount(gateways.get(host), `http://${host}`, mount);
  };
  const converse = async () => {
    await writer.write(frame({ ok: true, value: { kind: "route", routeId } }));
    await input.readable.pipeTo(new WritableStream());
    const envelope = await act().then(
      () => ({ ok: true, value: null }),
      (error) => ({ ok: false, error: { kind: "failed", detail: error.message } }),
    );
    await writer.write(frame(envelope));
    await writer.close();
    return 0;
  };
  return { stdin: input.writable, stdout: output.readable, exitCode: converse(), kill() {} };
}
