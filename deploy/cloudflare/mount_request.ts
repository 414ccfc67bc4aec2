// Turns the bridge's request for a bucket mount into that of version 1 of Cloudflare's package.

import type { S3MountRequest } from "@cloudflare/sandbox";

export interface BucketEnv {
  R2_ACCESS_KEY_ID?: string;
  R2_SECRET_ACCESS_KEY?: string;
  BUCKET_REGION: string;
}

// The user `sandbox` of the Dockerfile.
const OWNER = { uid: 1000, gid: 1000 };

/** Returns a text if it is refused. The key is always the Worker's own, and stays in the Worker. */
export function readMountRequest(
  { bucket, mountPath, options }: Record<string, unknown>,
  env: BucketEnv,
): S3MountRequest | string {
  const given: Record<string, unknown> = Object(options);
  const { endpoint, prefix = "", readOnly = false, s3fsOptions = [], ...others } = given;
  const { credentialProxy = true, ...unknown } = others;
  if (credentialProxy !== true) {
    return "options.credentialProxy must be true: otherwise the key would enter the container";
  }
  if (Object.keys(unknown).length) {
    return `this Worker takes no options.${Object.keys(unknown)[0]}`;
  }
  if (typeof bucket !== "string" || typeof mountPath !== "string" || typeof endpoint !== "string") {
    return "bucket, mountPath and options.endpoint must be strings";
  }
  if (typeof prefix !== "string" || typeof readOnly !== "boolean" || !Array.isArray(s3fsOptions)) {
    return "options.prefix must be a string, readOnly a boolean, and s3fsOptions an array";
  }
  const { R2_ACCESS_KEY_ID: accessKeyId, R2_SECRET_ACCESS_KEY: secretAccessKey } = env;
  if (!accessKeyId || !secretAccessKey) {
    return "the Worker lacks the secrets R2_ACCESS_KEY_ID and R2_SECRET_ACCESS_KEY";
  }
  const pairs = s3fsOptions.map((option) => {
    const [name, ...value] = String(option).split("=");
    return [name, value.length ? value.join("=") : true];
  });
  const credentials = { type: "static", accessKeyId, secretAccessKey } as const;
  return {
    mountPath,
    source: { type: "s3", endpoint, region: env.BUCKET_REGION, bucket, credentials },
    keyPrefix: prefix.replace(/^\/+/, ""),
    access: readOnly ? "read-only" : "read-write",
    s3fsOptions: { ...OWNER, ...Object.fromEntries(pairs) },
  };
}
