// Cloudflare's own bridge and warm pool, unmodified. The class Sandbox stands in for theirs and for
// the server in their image, which need Cloudflare's containers.

import { DurableObject } from "cloudflare:workers";
import { Buffer } from "node:buffer";
import { bridge } from "@cloudflare/sandbox/bridge";
import { EXIT, PID, Remote, STDOUT } from "./containers.js";
import { mounterFor } from "./mounter.js";

export { ContainerProxy } from "@cloudflare/sandbox";
export { WarmPool } from "@cloudflare/sandbox/bridge";
export default bridge({});

// Theirs keeps all of a command's output, and returns it in one RPC, which may have this size.
const MAX_OUTPUT = 32 << 20;
const CHUNK_BYTES = 65535;

export class Sandbox extends DurableObject {
  #remote = new Remote(this.ctx, this.env);
  #mounter = this.#newMounter();

  #newMounter() {
    return mounterFor(this.ctx, this.env, this.#remote, (text) => this.execWithSessionToken(text));
  }

  configure() {}

  mountBucket(bucket, path, options) {
    return this.#mounter.mountBucket(bucket, path, options);
  }

  unmountBucket(path) {
    return this.#mounter.unmountBucket(path);
  }

  async startAndWaitForPorts() {
    await this.#remote.call("PUT", "?internet=true");
  }

  async getState() {
    return { status: (await this.#remote.isRunning()) ? "healthy" : "stopped" };
  }

  async destroy() {
    this.#mounter = this.#newMounter();
    await this.#remote.call("DELETE", "");
  }

  // Output is decoded as UTF-8, which loses other bytes.
  async execWithSessionToken(command, _session, { cwd, timeout, onOutput, onComplete } = {}) {
    const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
    const result = { stdout: "", stderr: "" };
    let timer = null;
    for await (const [kind, value] of this.#remote.exec(["/bin/bash", "-c", command], cwd)) {
      if (kind === PID) {
        const kill = () => this.#remote.call("POST", `/kill?pid=${value}`);
        if (timeout) timer = setTimeout(kill, timeout);
      } else if (kind === EXIT) {
        result.exitCode = value;
      } else {
        const name = kind === STDOUT ? "stdout" : "stderr";
        const text = decoders[name].decode(value, { stream: true });
        result[name] += text;
        if (result[name].length > MAX_OUTPUT) throw new Error("exceeded the memory limit");
        if (text) onOutput?.(name, text);
      }
    }
    clearTimeout(timer);
    await onComplete?.({ exitCode: result.exitCode });
    return result;
  }

  async writeFile(path, content, { encoding }) {
    await this.#remote.file("PUT", path, Buffer.from(content, encoding));
  }

  async readFileStream(path) {
    const file = await this.#remote.file("GET", path).catch((error) => {
      throw Object.assign(error, error.missing ? { code: "FILE_NOT_FOUND" } : {});
    });
    const data = Buffer.from(await file.arrayBuffer());
    const events = [{ type: "metadata", size: data.length, isBinary: true, encoding: "base64" }];
    for (let at = 0; at < data.length; at += CHUNK_BYTES) {
      events.push({ type: "chunk", data: data.toString("base64", at, at + CHUNK_BYTES) });
    }
    events.push({ type: "complete" });
    return new Response(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("")).body;
  }
}
