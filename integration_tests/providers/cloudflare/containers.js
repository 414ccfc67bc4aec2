// The client of containers.py.

export const [PID, STDOUT, STDERR, EXIT] = [0, 1, 2, 3];

export class Remote {
  constructor(ctx, env) {
    this.url = `http://containers/${ctx.id}`;
    this.service = env.CONTAINERS;
  }

  async call(method, rest, body) {
    const response = await this.service.fetch(this.url + rest, { method, body });
    if (response.ok) return response;
    throw Object.assign(new Error(await response.text()), { missing: response.status === 404 });
  }

  async isRunning() {
    return (await this.call("GET", "")).json();
  }

  file(method, path, body) {
    return this.call(method, `/file?path=${encodeURIComponent(path)}`, body);
  }

  /** Does what s3fs does: lists its part of the bucket at `url` through `server`, and mounts it. */
  async mount(server, url, { bucket, prefix = "", path, readOnly = false }) {
    const listed = await server.fetch(`${url}/${bucket}?${new URLSearchParams({ prefix })}`);
    const words = await listed.text();
    if (!listed.ok) throw new Error(`the bucket says ${listed.status} ${words}`);
    await this.call("POST", "/mount", JSON.stringify({ path, prefix, readOnly }));
  }

  /** Yields [kind, bytes], with a number in place of the bytes for PID and EXIT. */
  async *exec(argv, cwd) {
    const { body } = await this.call("POST", "/exec", JSON.stringify({ argv, cwd }));
    const reader = body.getReader({ mode: "byob" });
    const take = async (size) => {
      const { value } = await reader.readAtLeast(size, new Uint8Array(size));
      if (value?.length !== size) throw new Error("the container has stopped");
      return value;
    };
    for (let kind; kind !== EXIT; ) {
      const head = await take(5);
      const bytes = await take(new DataView(head.buffer).getUint32(1));
      kind = head[0];
      const isText = kind === PID || kind === EXIT;
      yield [kind, isText ? Number(new TextDecoder().decode(bytes)) : bytes];
    }
    await reader.read(new Uint8Array(1));
  }
}
