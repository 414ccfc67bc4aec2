import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { URL } from "node:url";

import { parseDuration, parseSize } from "../dist/index.js";

const table = await readFile(new URL("../../../base/unit_spellings.txt", import.meta.url), "utf8");

for (const [kind, parse, expected] of [
  ["size", parseSize, BigInt],
  ["duration", parseDuration, (nanoseconds) => Number(nanoseconds) / 1e6],
]) {
  test(`a ${kind} means what it does to the daemon`, () => {
    const cases = [...table.matchAll(new RegExp(`^${kind}\\|(.*)\\|(.*)$`, "gm"))];
    assert.ok(cases.length > 0);
    for (const [, text, result] of cases) {
      if (/^\d+$/.test(result)) assert.equal(parse(text), expected(result), text);
      else assert.throws(() => parse(text), { message: new RegExp(` is ${result};`) }, text);
    }
  });
}
