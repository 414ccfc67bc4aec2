// The package's own code for bucket mounts, which decides where a key goes. Only s3fs, fusermount
// and the server in the container are stand-ins.

import { Sandbox } from "@cloudflare/sandbox";

/** An object with `mountBucket` and `unmountBucket`. `exec` runs a command of bash. */
export function mounterFor(ctx, env, remote, exec) {
  const gateways = new Map();
  const quiet = () => {};
  const container = { interceptOutboundHttp: (host, gateway) => gateways.set(host, gateway) };
  return Object.assign(Object.create(Sandbox.prototype), {
    ctx: { id: ctx.id, exports: ctx.exports, container },
    env,
    r2AccessKeyId: env.R2_ACCESS_KEY_ID,
    r2SecretAccessKey: env.R2_SECRET_ACCESS_KEY,
    logger: { debug: quiet, info: quiet, warn: quiet, error: quiet },
    activeMounts: new Map(),
    mountOperationQueue: Promise.resolve(),
    client: { files: { writeFile: (path, text) => remote.file("PUT", path, text) } },
    setOutboundByHost: quiet,
    removeOutboundByHost: quiet,

    async execInternal(command) {
      const path = /^fusermount -u '(.*)'$/.exec(command)?.[1];
      if (!path) return exec(command);
      await remote.call("POST", "/unmount", path);
      return { exitCode: 0 };
    },

    async executeS3FSMount(source, path, { endpoint, readOnly }) {
      const [bucket, prefix] = source.split(":/");
      // Without a gateway, s3fs signs with the key in its password file.
      const headers = { Authorization: `Credential=${env.R2_ACCESS_KEY_ID}/` };
      const direct = { fetch: (url) => fetch(url, { headers }) };
      const server = gateways.get(new URL(endpoint).host) ?? direct;
      await remote.mount(server, endpoint, { bucket, prefix, path, readOnly });
    },
  });
}
