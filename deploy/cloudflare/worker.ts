// The part of Cloudflare's sandbox bridge that sandboxd speaks, on version 1 of their package,
// which has no bridge. Unlike the bridge, it gives containers no Internet and refuses to run
// without a key.

import { DurableObject } from "cloudflare:workers";
import { Files, S3Mount, SandboxFileError } from "@cloudflare/sandbox";
import { type BucketEnv, readMountRequest } from "./mount_request.ts";

export { S3Gateway } from "@cloudflare/sandbox";

declare global {
  namespace Cloudflare {
    interface GlobalProps {
      mainModule: typeof import("./worker.ts");
    }
  }
}

interface Env extends BucketEnv {
  SANDBOX: DurableObjectNamespace<Sandbox>;
  SANDBOX_API_KEY?: string;
  INSTANCE: ContainerStartupOptions["instance"];
}

const IDLE_MS = 10 * 60 * 1000;
const ROUTE = /^\/v1\/sandbox\/([a-z2-7]{1,128})(\/.*)?$/;
// The archive goes to a file first, so that the status can say whether tar has failed.
const PACK = 'tar -cf "$0" "$@" -C /workspace . || { set -- $?; rm -f "$0"; exit "$1"; }';
const SEND = 'exec <"$0" && rm "$0" && exec cat';
const encoder = new TextEncoder();

function failure(status: number, code: string, error: string): Response {
  return Response.json({ error, code }, { status });
}

async function fieldsOf(request: Request): Promise<Record<string, unknown>> {
  return (await request.json<Record<string, unknown> | null>().catch(() => null)) ?? {};
}

function outcomeOf(verb: string, work: Promise<void>): Promise<Response> {
  return work.then(
    () => Response.json({ ok: true }),
    (error) => failure(502, `${verb}_error`, `${verb} failed: ${error}`),
  );
}

function base64(bytes: Uint8Array): string {
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192) {
    text += Reflect.apply(String.fromCharCode, null, bytes.subarray(at, at + 8192));
  }
  return btoa(text);
}

/** The process's output and exit as server-sent events. A slow reader slows the process. */
function eventsOf(process: ExecProcess): ReadableStream {
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
  const writer = writable.getWriter();
  const send = (name: string, data: string) =>
    writer.write(encoder.encode(`event: ${name}\ndata: ${data}\n\n`));
  const copy = async (name: "stdout" | "stderr") => {
    for await (const bytes of process[name] ?? []) await send(name, base64(bytes));
  };
  Promise.all([process.exitCode, copy("stdout"), copy("stderr")])
    .then(
      ([code]) => send("exit", JSON.stringify({ exit_code: code })),
      (error) => send("error", JSON.stringify({ error: String(error), code: "exec_error" })),
    )
    .then(() => writer.close())
    .catch(() => {}); // The reader has gone.
  return readable;
}

export class Sandbox extends DurableObject<Env> {
  protected get container(): Container {
    if (!this.ctx.container) throw new Error("the class Sandbox has no container in wrangler.json");
    return this.ctx.container;
  }

  protected get files(): Pick<Files, "readFile" | "writeFile"> {
    return new Files(this.container);
  }

  override async fetch(request: Request): Promise<Response> {
    const rest = ROUTE.exec(new URL(request.url).pathname)?.[2] ?? "";
    const route = `${request.method} ${rest}`;
    if (route === "DELETE ") {
      if (this.container.running) await this.container.destroy();
      return new Response(null, { status: 204 });
    }
    if (route === "GET /running") {
      await this.#start();
      const running = (await (await this.container.exec(["true"])).output()).exitCode === 0;
      return Response.json({ running, blocks_network: true });
    }
    if (route === "POST /exec") return this.#exec(request);
    if (route === "POST /persist") return this.#persist(request);
    if (route === "POST /mount") return this.#mount(request);
    if (route === "POST /unmount") return this.#unmount(request);
    if (/^(GET|PUT) \/file\//.test(route)) return this.#file(request, rest.slice("/file".length));
    return failure(404, "not_found", "this Worker has no such route");
  }

  async #start(): Promise<void> {
    if (!this.container.running) {
      const image = this.container.images.sandbox;
      if (!image) throw new Error("wrangler.json has no image named sandbox");
      this.container.start({ image, instance: this.env.INSTANCE, enableInternet: false });
    }
    await this.container.setInactivityTimeout(IDLE_MS);
  }

  async #exec(request: Request): Promise<Response> {
    const { argv, cwd = "/workspace", timeout_ms: timeout } = await fieldsOf(request);
    if (!Array.isArray(argv) || !argv.length || argv.some((word) => typeof word !== "string")) {
      return failure(400, "invalid_request", "argv must be a non-empty array of strings");
    }
    if (typeof cwd !== "string" || !(timeout === undefined || typeof timeout === "number")) {
      return failure(400, "invalid_request", "cwd must be a string, and timeout_ms a number");
    }
    await this.#start();
    const process = await this.container.exec(argv, { cwd, stdout: "pipe", stderr: "pipe" });
    if (timeout !== undefined) {
      const timer = setTimeout(() => process.kill(9), timeout);
      process.exitCode.catch(() => {}).then(() => clearTimeout(timer));
    }
    return new Response(eventsOf(process), { headers: { "Content-Type": "text/event-stream" } });
  }

  async #persist(request: Request): Promise<Response> {
    const patterns = new URL(request.url).searchParams.get("excludes")?.split(",") ?? [];
    const excludes = patterns.filter(Boolean).map((pattern) => `--exclude=./${pattern}`);
    const file = `/tmp/sandbox-persist-${crypto.randomUUID()}.tar`;
    await this.#start();
    const tar = await this.container.exec(["sh", "-c", PACK, file, ...excludes], {
      stdout: "pipe",
      stderr: "pipe",
    });
    const { exitCode, stderr } = await tar.output();
    if (exitCode !== 0) {
      const words = `tar failed (exit ${exitCode}): ${new TextDecoder().decode(stderr)}`;
      return failure(502, "workspace_archive_read_error", words);
    }
    const sender = await this.container.exec(["sh", "-c", SEND, file], {
      stdout: "pipe",
      stderr: "ignore",
    });
    return new Response(sender.stdout, { headers: { "Content-Type": "application/octet-stream" } });
  }

  /** Mounting needs root. The file system's requests come to S3Gateway, which signs them. */
  get #mounts(): S3Mount {
    const asRoot: ConstructorParameters<typeof S3Mount>[0] = {
      exec: (argv, options) => this.container.exec(argv, { ...options, user: "0:0" }),
      interceptOutboundHttp: (host, gateway) => this.container.interceptOutboundHttp(host, gateway),
    };
    return new S3Mount(asRoot, this.ctx.exports.S3Gateway);
  }

  async #mount(request: Request): Promise<Response> {
    const wanted = readMountRequest(await fieldsOf(request), this.env);
    if (typeof wanted === "string") return failure(400, "invalid_request", wanted);
    await this.#start();
    return outcomeOf("mount", this.#mounts.mount(wanted));
  }

  async #unmount(request: Request): Promise<Response> {
    const { mountPath } = await fieldsOf(request);
    if (typeof mountPath !== "string") {
      return failure(400, "invalid_request", "mountPath must be a string");
    }
    await this.#start();
    return outcomeOf("unmount", this.#mounts.unmount(mountPath));
  }

  async #file(request: Request, escaped: string): Promise<Response> {
    const path = decodeURIComponent(escaped);
    if (!path.startsWith("/workspace/") || path.split("/").includes("..")) {
      return failure(403, "invalid_request", "the path must lie in /workspace");
    }
    await this.#start();
    try {
      if (request.method === "GET") return await this.files.readFile(path);
      await this.files.writeFile(path, request.body ?? "");
      return Response.json({ ok: true });
    } catch (error) {
      if (request.method === "GET" && SandboxFileError.is(error) && error.code === "ENOENT") {
        return failure(404, "workspace_read_not_found", `File not found: ${path}`);
      }
      throw error;
    }
  }
}

async function hasKey(request: Request, key: string): Promise<boolean> {
  const digest = (text: string) => crypto.subtle.digest("SHA-256", encoder.encode(text));
  const given = await digest(request.headers.get("Authorization") ?? "");
  return crypto.subtle.timingSafeEqual(given, await digest(`Bearer ${key}`));
}

export default {
  async fetch(request, env) {
    if (!env.SANDBOX_API_KEY || !(await hasKey(request, env.SANDBOX_API_KEY))) {
      return failure(401, "unauthorized", "the key is not the Worker's secret SANDBOX_API_KEY");
    }
    const { pathname } = new URL(request.url);
    if (request.method === "POST" && pathname === "/v1/sandbox") {
      const letters = crypto.getRandomValues(new Uint8Array(32)).map((byte) => 97 + (byte % 16));
      return Response.json({ id: String.fromCharCode(...letters) });
    }
    const id = ROUTE.exec(pathname)?.[1];
    if (!id) return failure(400, "invalid_request", "the path names no sandbox");
    try {
      return await env.SANDBOX.getByName(id).fetch(request);
    } catch (error) {
      return failure(502, "exec_transport_error", String(error));
    }
  },
} satisfies ExportedHandler<Env>;
