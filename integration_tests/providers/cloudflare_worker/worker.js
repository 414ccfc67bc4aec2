// The Worker of deploy/cloudflare, with boxes in place of `ctx.container`, and stand-ins for `Files`
// and for the helper program of `S3Mount`, which comes only in Cloudflare's image.

import worker, { Sandbox as Real } from "../../../deploy/cloudflare/worker.ts";
import { EXIT, Remote } from "../cloudflare/containers.js";
import { runShim, SHIM } from "./shim.js";

export { S3Gateway } from "../../../deploy/cloudflare/worker.ts";
export default worker;

class Container {
  images = { sandbox: "an image" };
  running = false;
  gateways = new Map();

  constructor(remote) {
    this.remote = remote;
  }

  start({ enableInternet }) {
    this.running = true;
    this.started = this.remote.call("PUT", `?internet=${enableInternet}`);
  }

  async setInactivityTimeout() {}

  async destroy() {
    await this.started;
    await this.remote.call("DELETE", "");
  }

  async interceptOutboundHttp(host, gateway) {
    this.gateways.set(host, gateway);
  }

  async exec(argv, { cwd, user } = {}) {
    await this.started;
    if (argv[0] === SHIM) return runShim(argv, user, this.remote, this.gateways);
    const frames = this.remote.exec(argv, cwd);
    const pid = (await frames.next()).value[1];
    const [stdout, stderr] = [new TransformStream(), new TransformStream()];
    const writers = [null, stdout.writable.getWriter(), stderr.writable.getWriter()];
    const follow = async () => {
      let code;
      for await (const [kind, value] of frames) {
        if (kind === EXIT) code = value;
        else await writers[kind].write(value).catch(() => {});
      }
      for (const writer of writers) writer?.close().catch(() => {});
      return code;
    };
    const exitCode = follow();
    return {
      stdout: stdout.readable,
      stderr: stderr.readable,
      exitCode,
      output: async () => ({
        stderr: await new Response(stderr.readable).arrayBuffer(),
        exitCode: await exitCode,
      }),
      kill: () => this.remote.call("POST", `/kill?pid=${pid}`),
    };
  }
}

export class Sandbox extends Real {
  #remote = new Remote(this.ctx, this.env);
  #container = new Container(this.#remote);

  get container() {
    return this.#container;
  }

  get files() {
    const explain = (path) => (error) => {
      const fields = { code: "ENOENT", operation: "readFile", path, detail: "" };
      throw Object.assign(error, error.missing ? { name: "SandboxFileError", ...fields } : {});
    };
    return {
      readFile: (path) => this.#remote.file("GET", path).catch(explain(path)),
      writeFile: (path, content) => this.#remote.file("PUT", path, content),
    };
  }

  async fetch(request) {
    this.#container.running = await this.#remote.isRunning();
    return super.fetch(request);
  }
}
