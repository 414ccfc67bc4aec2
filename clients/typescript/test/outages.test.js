import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createReadStream } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { SandboxService } from "sandboxd/v1";

import { AWAIT_GO, execsOf, FOREVER } from "./support/commands.js";
import { startDaemon, until } from "./support/daemon.js";
import { startRelay } from "./support/relay.js";

const daemon = await startDaemon();
const client = await daemon.connect();

for (const signal of ["SIGKILL", "SIGTERM"]) {
  test(`a command runs once across ${signal} and a restart`, async () => {
    const box = await client.create();
    const run = box.run({ shell: `echo a; echo ran >>runs; ${AWAIT_GO}; echo b; cat runs` });
    await box.run({ shell: "until [ -e runs ]; do sleep 0.02; done" });
    await daemon.restart(signal);
    await box.files.write("go", "");
    assert.equal(`${(await run).stdout}`, "a\nb\nran\n");
  });
}

test("each byte of input and output arrives once across restarts", async () => {
  const stdin = randomBytes(48 << 20);
  const cat = await (await client.create()).start(["cat"], { stdin });
  const restarts = [20 << 20, 1 << 20];
  const parts = [];
  for await (const { data } of cat) {
    parts.push(data);
    if (cat.offsets.stdout > restarts.at(-1)) await daemon.restart().then(() => restarts.pop());
  }
  assert.ok(Buffer.concat(parts).equals(stdin));
});

test("a start whose answer is lost does not run twice", async (t) => {
  const relay = await startRelay(t, daemon);
  const box = await relay.client.create();
  relay.holding = "responses";
  const run = box.run({ shell: "echo ran >>runs; cat runs" });
  await until(async () => (await execsOf(client, box))[0]?.result);
  relay.cut();
  assert.equal(`${(await run).stdout}`, "ran\n");
  assert.equal((await execsOf(client, box)).length, 1);
});

test("a start is not repeated once the daemon may have forgotten it", async (t) => {
  const relay = await startRelay(t, daemon);
  const box = await relay.client.create();
  relay.holding = "responses";
  const run = box.run(["true"]);
  await until(async () => (await execsOf(client, box))[0]?.result);
  const later = Date.now() + 600_000;
  t.mock.method(Date, "now", () => later); // As if this machine slept while the call was open.
  relay.cut();
  await assert.rejects(run, { code: "UNAVAILABLE", message: /may still be running/ });
});

test("a create whose answer is lost makes one sandbox", async (t) => {
  const relay = await startRelay(t, daemon);
  const labels = { test: "once" };
  const ids = async () =>
    (await client.service(SandboxService).listSandboxes({ labels })).sandboxes.map(({ id }) => id);
  relay.holding = "responses";
  const creating = relay.client.create({ labels });
  await until(async () => (await ids()).length);
  relay.cut();
  assert.deepEqual([(await creating).id], await ids());
});

test("a terminal gets one end of file when the answer to a close is lost", async (t) => {
  const relay = await startRelay(t, daemon);
  const box = await relay.client.create();
  const shell = "cat >/dev/null; touch ended; cat >second";
  const cats = await box.start({ shell }, { terminal: { rows: 24, columns: 80 } });
  await cats.writeStdin("a\n");
  relay.holding = "responses";
  const closing = cats.closeStdin();
  await (await client.get(box.id)).run({ shell: "until [ -e ended ]; do sleep 0.02; done" });
  relay.cut();
  await assert.rejects(closing, { code: "UNAVAILABLE" });
  await cats.writeStdin("b\n");
  await cats.closeStdin();
  await cats.wait();
  assert.equal(`${await box.files.read("second")}`, "b\n");
});

test("a download continues after a restart, unless the file changed", async () => {
  const { files } = await client.create();
  const contents = randomBytes(32 << 20);
  await files.write("big", contents);
  const download = async (meanwhile) => {
    const parts = [];
    for await (const part of files.readStream("big")) {
      if (parts.push(part) === 1) await daemon.restart().then(meanwhile);
    }
    return Buffer.concat(parts);
  };
  assert.ok((await download()).equals(contents));
  await assert.rejects(
    download(() => files.write("big", "other")),
    { code: "ABORTED" },
  );
});

test("a streamed write that is cut fails, and leaves the old contents", async () => {
  const { files } = await client.create();
  await files.write("a", "old");
  let restarted;
  async function* source() {
    yield randomBytes(8 << 20);
    await (restarted = daemon.restart());
    yield "end";
  }
  await assert.rejects(files.write("a", source()), { code: "UNAVAILABLE" });
  await restarted;
  assert.equal(`${await files.read("a")}`, "old");
});

test("a source that fails while the daemon is away fails only its write", async () => {
  const own = await daemon.connect();
  const { files } = await own.create();
  await daemon.stop("SIGKILL");
  await assert.rejects(own.service(SandboxService).listBackends({}), { code: "UNAVAILABLE" });
  const source = createReadStream(join(daemon.folder, "missing"));
  const refused = assert.rejects(files.write("a", source), { code: "ENOENT" });
  await new Promise((resolve) => source.on("close", resolve));
  await daemon.start();
  await refused;
});

test("a daemon that stays away is an error that names the command", async () => {
  const box = await (await daemon.connect({ retryMs: 200 })).create();
  const stop = new AbortController();
  const execution = await box.start(FOREVER, { signal: stop.signal });
  await daemon.stop("SIGKILL");
  const message = new RegExp(
    `${execution.id} may still be running.*${daemon.address} does not answer`,
  );
  await assert.rejects(execution.wait(), { code: "UNAVAILABLE", reason: undefined, message });
  stop.abort();
  await assert.rejects(execution.wait(), { message, cause: stop.signal.reason });
  await daemon.start();
});

test("a create waits while a limit is reached", async () => {
  const full = await startDaemon("[limits]\nsandboxes = 1");
  const first = await (await full.connect()).create();
  await assert.rejects((await full.connect({ retryMs: 0 })).create(), { reason: "LIMIT_REACHED" });
  const patient = await full.connect();
  const second = patient.create();
  await assert.rejects(patient.service(SandboxService).createSandbox({}), {
    reason: "LIMIT_REACHED",
  });
  await first.delete();
  assert.notEqual((await second).id, first.id);
});
