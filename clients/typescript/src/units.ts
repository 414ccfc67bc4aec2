// Sizes and durations as people write them, read as the daemon and sandboxctl read them.

import { invalidArgument } from "./errors.js";

interface Quantity {
  name: string;
  examples: string;
  units: Record<string, bigint>;
  bare: bigint;
  hasSums: boolean;
}

const SECOND = 1_000_000_000n;

const SIZE: Quantity = {
  name: "size",
  examples: "512M or 1.5GiB",
  units: {
    "b byte bytes": 1n,
    "k kb ki kib": 1n << 10n,
    "m mb mi mib": 1n << 20n,
    "g gb gi gib": 1n << 30n,
    "t tb ti tib": 1n << 40n,
    "p pb pi pib": 1n << 50n,
  },
  bare: 1n,
  hasSums: false,
};

const DURATION: Quantity = {
  name: "duration",
  examples: "90s or 1h30m",
  units: {
    ns: 1n,
    us: 1_000n,
    ms: 1_000_000n,
    "s sec secs second seconds": SECOND,
    "m min mins minute minutes": 60n * SECOND,
    "h hr hrs hour hours": 3_600n * SECOND,
    "d day days": 86_400n * SECOND,
  },
  bare: SECOND,
  hasSums: true,
};

const TERM = /(?=\.?\d)(\d*)(?:\.(\d*))?[ \t-\r]*([a-z]*)[ \t-\r]*/giy;

function parse(text: string, { name, examples, units, bare, hasSums }: Quantity): bigint {
  const refusal = (why: string) =>
    invalidArgument(`${JSON.stringify(text)} is ${why}; write a ${name} such as ${examples}`);
  const written = text.replace(/^[ \t-\r]+/, "");
  if (written.startsWith("-")) throw refusal("negative");
  const terms = [...written.matchAll(TERM)];
  const isWhole = terms.length > 0 && terms.map(([term]) => term).join("") === written;
  if (!isWhole || (terms.length > 1 && !hasSums)) throw refusal(`no ${name}`);
  let total = 0n;
  for (const [, whole = "", decimals = "", unit = ""] of terms) {
    const worth =
      unit === "" && terms.length === 1
        ? bare
        : Object.entries(units).find(([names]) =>
            names.split(" ").includes(unit.toLowerCase()),
          )?.[1];
    if (worth === undefined) throw refusal(`no ${name}`);
    // Rounded up, so that a little never becomes zero, which often means no limit.
    const scale = 10n ** BigInt(decimals.length);
    total += (BigInt(whole + decimals) * worth + scale - 1n) / scale;
  }
  if (total >= 1n << 63n) throw refusal("too large");
  return total;
}

/** The bytes of a text such as "512M", "512MiB" or "1.5g". Every unit is binary. */
export function parseSize(text: string): bigint {
  return parse(text, SIZE);
}

/** The milliseconds of a text such as "90s", "1.5h" or "1h30m". A bare number counts seconds. */
export function parseDuration(text: string): number {
  return Number(parse(text, DURATION)) / 1e6;
}
