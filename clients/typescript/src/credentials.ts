import { createPrivateKey, X509Certificate } from "node:crypto";
import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { checkServerIdentity } from "node:tls";

import { type ChannelCredentials, credentials } from "@grpc/grpc-js";

import { invalidArgument, messageOf } from "./errors.js";

const MAX_FILE_BYTES = 4 << 20;
const MAX_TOKEN_BYTES = 4096;

/** Reads a small text file, without its byte order mark. */
async function readText(kind: string, path: string): Promise<string> {
  const bytes = await buffer(createReadStream(path, { end: MAX_FILE_BYTES })).catch(
    (error: unknown) => {
      throw invalidArgument(`cannot read ${kind}: ${messageOf(error)}`);
    },
  );
  if (bytes.length > MAX_FILE_BYTES || bytes.includes(0)) {
    throw invalidArgument(
      `${kind} "${path}" is too large, UTF-16 or binary; save it as UTF-8 text`,
    );
  }
  // Each of the files that were joined to make this one may have had a mark.
  return bytes.toString().replaceAll("\uFEFF", "");
}

async function readCertificates(kind: string, path: string): Promise<Buffer> {
  const pem = Buffer.from(await readText(kind, path));
  try {
    new X509Certificate(pem);
  } catch {
    throw invalidArgument(`${kind} "${path}" holds no certificate in PEM form`);
  }
  return pem;
}

async function readKey(path: string, certificate: Buffer): Promise<Buffer> {
  const pem = Buffer.from(await readText("the TLS key", path));
  let matches;
  try {
    matches = new X509Certificate(certificate).checkPrivateKey(createPrivateKey(pem));
  } catch {
    throw invalidArgument(`"${path}" holds no private key in PEM form without a passphrase`);
  }
  if (matches) return pem;
  throw invalidArgument(`the TLS key "${path}" does not belong to the TLS certificate`);
}

/** Returns the token to send, if there is one. No error shows it. */
export async function findToken(token?: string, file?: string): Promise<string | undefined> {
  if (token && file) throw invalidArgument("give either token or tokenFile");
  // An empty token is refused, or the call would go out with the rights of the local user.
  const text =
    file === undefined
      ? (token ?? (process.env.SANDBOXD_TOKEN || undefined))
      : await readText("the token file", file);
  const clean = text?.trim();
  if (clean === undefined) return undefined;
  if (clean.length <= MAX_TOKEN_BYTES && /^[\w.~+/-]+=*$/.test(clean)) return clean;
  throw invalidArgument(
    "the token is empty or has characters that no token has; " +
      "give just the line that `sandboxctl token create` printed",
  );
}

export interface TlsOptions {
  /** A PEM file with what signed the daemon's certificate. SANDBOXD_TLS_CA. */
  tlsCaFile?: string | undefined;
  /** A PEM file with this client's certificate. SANDBOXD_TLS_CERT. */
  tlsCertFile?: string | undefined;
  /** A PEM file with its key, if that is not in the same file. SANDBOXD_TLS_KEY. */
  tlsKeyFile?: string | undefined;
}

/** Credentials that accept only a certificate for `host`. */
export async function findTls(host: string, options: TlsOptions): Promise<ChannelCredentials> {
  const ca = options.tlsCaFile || process.env.SANDBOXD_TLS_CA || process.env.SSL_CERT_FILE;
  const cert = options.tlsCertFile || process.env.SANDBOXD_TLS_CERT;
  const key = options.tlsKeyFile || process.env.SANDBOXD_TLS_KEY;
  if (key && !cert) {
    throw invalidArgument("there is a TLS key but no certificate; name that in SANDBOXD_TLS_CERT");
  }
  const roots = ca ? await readCertificates("the CA file", ca) : null;
  const chain = cert ? await readCertificates("the TLS certificate", cert) : null;
  const privateKey = cert && chain ? await readKey(key || cert, chain) : null;
  return credentials.createSsl(roots, privateKey, chain, {
    checkServerIdentity: (_, certificate) => checkServerIdentity(host, certificate),
  });
}
