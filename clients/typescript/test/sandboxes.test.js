import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { test } from "node:test";

import * as v1 from "sandboxd/v1";

import { FOREVER } from "./support/commands.js";
import { startDaemon } from "./support/daemon.js";

const client = await (await startDaemon()).connect();
const box = await client.create();

test("a sandbox is made, found by name and deleted twice", async () => {
  const made = await client.create({ name: "one", labels: { a: "b" }, lease: { ttlMs: 600_000 } });
  const found = await client.get("one");
  assert.deepEqual([found.id, found.info.backend], [made.id, "linux"]);
  assert.deepEqual([found.info.labels.a, found.info.lease.kind.case], ["b", "ttl"]);
  await assert.rejects(client.create({ name: "one" }), {
    code: "ALREADY_EXISTS",
    reason: "NAME_TAKEN",
  });
  await made.delete();
  await made.delete();
  await assert.rejects(client.get("one"), { code: "NOT_FOUND", reason: "SANDBOX_NOT_FOUND" });
});

test("disposing deletes only a sandbox that the handle made", async () => {
  const made = await client.create();
  await (await client.get(made.id))[Symbol.asyncDispose]();
  assert.equal((await made.run(["true"])).exitCode, 0);
  await made[Symbol.asyncDispose]();
  await assert.rejects(made.run(["true"]), { reason: "SANDBOX_NOT_FOUND" });
});

test("a field that protobuf would drop is refused", async () => {
  for (const [request, message] of [
    [{ minTier: 5 }, /"minTier"/],
    [{ resources: { memory: 1 } }, /"memory"/],
    [{ network: { rules: [{ host: "a" }] } }, /"host"/],
    [{ mounts: [{ source: { volume: "a" } }] }, /"volume"/],
    [{ mounts: [{ source: { case: "disk", value: "a" } }] }, /"disk"/],
    [{ secrets: "a" }, /array/],
    [{ labels: new Map([["a", "b"]]) }, /labels.*plain object/],
    [{ lease: { ttl: 5 } }, /exactly one/],
  ]) {
    await assert.rejects(client.create(request), { code: "INVALID_ARGUMENT", message });
  }
  await assert.rejects(box.files.write("a", "", { mode: "644" }), /mode must be a number/);
});

test("losing the sandbox is an error, and not an exit code", async () => {
  const doomed = await client.create();
  const sleeper = await doomed.start(FOREVER);
  await doomed.delete();
  await assert.rejects(sleeper.wait(), { reason: "SANDBOX_ENDED" });
});

test("keepAlive renews again and again, until its signal aborts", async () => {
  const kept = await client.create();
  await kept.renew({ idleTimeoutMs: 15_000 });
  assert.equal(kept.info.lease.kind.value.seconds, 15n);
  await kept.start(FOREVER); // It is in use, so a stalled machine cannot end it.
  const events = client.service(v1.SandboxService).watchEvents({ sandboxId: kept.id });
  await events.next();
  const stop = new AbortController();
  const keeping = kept.keepAlive({ signal: stop.signal });
  for (let count = 0; count < 2; count++) {
    assert.equal((await events.next()).value.event.type, v1.EventType.RENEWED);
  }
  stop.abort();
  await Promise.all([keeping, events.return(), kept.delete()]);
  const signal = new AbortController().signal;
  await assert.rejects(kept.keepAlive({ signal }), { reason: "SANDBOX_NOT_FOUND" });
});

test("a large binary file is written whole or as a stream", async () => {
  const contents = randomBytes(9 << 20);
  const info = await box.files.write("a/whole", contents, { mode: 0o600 });
  assert.deepEqual([info.size, info.mode], [BigInt(contents.length), 0o600]);
  await box.files.write("a/streamed", Readable.from(box.files.readStream("a/whole")));
  assert.ok((await box.files.read("a/streamed")).equals(contents));
});

test("a source that fails leaves the old contents", async () => {
  await box.files.write("kept", "old");
  async function* failing() {
    yield randomBytes(1 << 20);
    throw new RangeError("no more");
  }
  await assert.rejects(box.files.write("kept", failing()), RangeError);
  assert.equal(`${await box.files.read("kept")}`, "old");
});

test("a write that is refused lets go of an endless source", async () => {
  const source = new Readable({ read: () => source.push(Buffer.alloc(1 << 16)) });
  const closed = new Promise((resolve) => source.on("close", resolve));
  await assert.rejects(box.files.write("/usr/x", source), { reason: "FILE_ACCESS_DENIED" });
  await closed;
});

test("a write that is aborted lets go of a source that is idle or unread", async () => {
  const stop = new AbortController();
  for (let round = 0; round < 2; round++) {
    const source = new Readable({ read: () => stop.abort() });
    await assert.rejects(box.files.write("idle", source, { signal: stop.signal }), {
      name: "AbortError",
    });
    assert.ok(source.destroyed);
  }
});

test("directories are made, listed over several pages and removed", async () => {
  await box.files.makeDirectory("d/e");
  await box.run({ shell: "cd d/e && seq 1500 | xargs touch" });
  assert.equal((await box.files.list("d/e")).length, 1500);
  assert.equal((await box.files.stat("d")).type, v1.FileType.DIRECTORY);
  await assert.rejects(box.files.remove("d"), { reason: "DIRECTORY_NOT_EMPTY" });
  await box.files.remove("d", { recursive: true });
  await box.files.remove("d");
  await assert.rejects(box.files.read("d/e/1"), { reason: "FILE_NOT_FOUND" });
});

test("read refuses a file that would fill the memory", async () => {
  await box.run(["truncate", "--size=1T", "sparse"]);
  await assert.rejects(box.files.read("sparse"), { code: "RESOURCE_EXHAUSTED" });
});

test("a service streams in both directions", async () => {
  const script = `import socket
server = socket.create_server(("127.0.0.1", 8000))
print(flush=True)
peer = server.accept()[0]
peer.sendall(peer.recv(1).upper())`;
  const server = await box.start(["python3", "-c", script]);
  await server[Symbol.asyncIterator]().next();
  const requests = [
    { sandboxId: box.id, port: 8000 },
    { data: Buffer.from("a"), finish: true },
  ];
  let answer = "";
  for await (const { data } of client.service(v1.PortService).connectPort(requests)) {
    if ((answer += Buffer.from(data))) break;
  }
  assert.equal(answer, "A");
});
