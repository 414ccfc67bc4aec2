import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { test } from "node:test";
import { inspect } from "node:util";

import { Client } from "sandboxd";
import { AdminService } from "sandboxd/v1";

import { defaultAddress } from "../dist/address.js";
import { startDaemon, until } from "./support/daemon.js";
import { startTlsDaemon, TOKEN } from "./support/tls.js";

const { daemon, file, address } = await startTlsDaemon();
const tls = { address, tlsCaFile: file("server.pem") };

async function callerOf(options) {
  const client = await daemon.connect(options);
  return (await client.service(AdminService).getCaller({})).name;
}

test("with no daemon, the error names the address", async () => {
  await assert.rejects(Client.connect({ address: `unix:${file("none")}` }), {
    code: "UNAVAILABLE",
    message: /unix:.*\/none does not answer.*check that sandboxd is running/,
  });
});

test("a wrong token is refused on both transports, and not shown", async () => {
  for (const options of [{}, tls]) {
    await assert.rejects(daemon.connect({ ...options, token: "wrong-token" }), (error) => {
      assert.equal(error.reason, "UNAUTHENTICATED");
      return !inspect(error, { depth: null }).includes("wrong-token");
    });
  }
});

test("a token works over TLS, by address and by name, and no handle shows it", async () => {
  for (const host of ["127.0.0.1", "localhost"]) {
    const client = await daemon.connect({
      ...tls,
      address: address.replace(/.*:/, `${host}:`),
      token: TOKEN,
    });
    const box = await client.create();
    const execution = await box.start(["true"]);
    assert.equal((await execution.wait()).exitCode, 0);
    assert.equal(box.info.creator, "token:bootstrap");
    assert.ok(
      !inspect([client, box, execution], { depth: null, showHidden: true }).includes(TOKEN),
    );
  }
});

test("a client certificate names the caller, and without one there is none", async () => {
  const agent = { tlsCertFile: file("agent.pem"), tlsKeyFile: file("agent.key") };
  assert.equal(await callerOf({ ...tls, ...agent }), "cert:agent");
  await assert.rejects(daemon.connect(tls), { reason: "UNAUTHENTICATED" });
});

test("files may have a byte order mark and CRLF, and one may hold certificate and key", async () => {
  const windows = async (...names) => {
    const texts = await Promise.all(names.map((name) => readFile(file(name), "utf8")));
    const path = file(`${names[0]}.txt`);
    const joined = texts.map((text) => `\uFEFF${text}\n`).join("");
    await writeFile(path, joined.replaceAll("\n", "\r\n"));
    return path;
  };
  const options = { address, tlsCaFile: await windows("server.pem") };
  assert.equal(
    await callerOf({ ...options, tokenFile: await windows("token") }),
    "token:bootstrap",
  );
  const tlsCertFile = await windows("agent.pem", "agent.key");
  assert.equal(await callerOf({ ...options, tlsCertFile }), "cert:agent");
});

test("a certificate from another CA, or for another name, is refused", async () => {
  const untrusted = { address, tlsCaFile: file("agent.pem"), token: TOKEN };
  await assert.rejects(daemon.connect(untrusted), /self.signed certificate.*SANDBOXD_TLS_CA/s);
  const other = await startTlsDaemon("DNS:sandboxd.invalid");
  const misnamed = { address: other.address, tlsCaFile: other.file("server.pem"), token: TOKEN };
  await assert.rejects(daemon.connect(misnamed), /does not match certificate/);
});

test("variables count where no option is given", async (t) => {
  const variables = {
    SANDBOXD_ADDRESS: address,
    SANDBOXD_TLS_CA: file("server.pem"),
    SANDBOXD_TLS_CERT: file("agent.pem"),
    SANDBOXD_TLS_KEY: file("agent.key"),
    SANDBOXD_TOKEN: "",
  };
  Object.assign(process.env, variables);
  t.after(() => Object.keys(variables).forEach((name) => delete process.env[name]));
  assert.equal(await callerOf({ address: undefined }), "cert:agent");
  process.env.SANDBOXD_TOKEN = TOKEN;
  assert.equal(await callerOf({ address: undefined }), "token:bootstrap");
  await assert.rejects(callerOf({ token: "wrong" }), { reason: "UNAUTHENTICATED" });
});

test("bad options are refused by name", async () => {
  for (const [options, message] of [
    [{ address: "localhost" }, /unix:PATH or HOST:PORT/],
    [{ address: "localhost:65536" }, /unix:PATH or HOST:PORT/],
    [{ address: `unix:${file("a".repeat(108))}` }, /more than 107 bytes/],
    [{ token: "" }, /token is empty/],
    [{ token: "two\nlines" }, /characters that no token has/],
    [{ tokenFile: file("none") }, /cannot read the token file/],
    [{ insecure: true }, /"insecure"/],
    [{ retryMs: -1 }, /retryMs/],
    [{ address, tlsCaFile: file("token") }, /holds no certificate/],
    [{ ...tls, tlsKeyFile: file("agent.key") }, /no certificate/],
    [{ ...tls, tlsCertFile: file("agent.pem") }, /no private key/],
    [{ ...tls, tlsCertFile: file("agent.pem"), tlsKeyFile: file("server.key") }, /does not belong/],
  ]) {
    await assert.rejects(daemon.connect(options), { code: "INVALID_ARGUMENT", message });
  }
});

test("the default socket is the daemon's", () => {
  const all = { XDG_RUNTIME_DIR: "/r", XDG_STATE_HOME: "/s", HOME: "/h" };
  assert.equal(defaultAddress(0, all), "unix:/run/sandboxd/sandboxd.sock");
  assert.equal(defaultAddress(7, all), "unix:/r/sandboxd/sandboxd.sock");
  assert.equal(
    defaultAddress(7, { ...all, XDG_RUNTIME_DIR: "r" }),
    "unix:/s/sandboxd/sandboxd.sock",
  );
  assert.equal(defaultAddress(7, { HOME: "/h" }), "unix:/h/.local/state/sandboxd/sandboxd.sock");
  assert.throws(() => defaultAddress(7, {}), /SANDBOXD_ADDRESS/);
});

test("the daemon continues the trace that `traceparent` names", async (t) => {
  const received = [];
  const collector = createServer((request, response) => {
    request.on("data", (chunk) => received.push(chunk)).on("end", () => response.end());
  });
  await once(collector.listen(0, "127.0.0.1"), "listening");
  t.after(() => collector.close().closeAllConnections());
  const traced = await startDaemon(
    `[tracing]\nendpoint = "http://127.0.0.1:${collector.address().port}"`,
  );
  const trace = "0af7651916cd43dd8448eb211c80319c";
  await traced.connect({ traceparent: () => `00-${trace}-b7ad6b7169203331-01` });
  await until(() => Buffer.concat(received).includes(trace, "hex"));
});
