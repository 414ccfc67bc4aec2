import type { DescService } from "@bufbuild/protobuf";
import { credentials } from "@grpc/grpc-js";

import { defaultAddress, parseAddress } from "./address.js";
import { Backoff } from "./backoff.js";
import { Connection } from "./connection.js";
import { type CreateRequest, createSandbox } from "./create.js";
import { findTls, findToken, type TlsOptions } from "./credentials.js";
import { invalidArgument } from "./errors.js";
import { AdminService } from "./gen/sandboxd/v1/admin_pb.js";
import { SandboxService } from "./gen/sandboxd/v1/sandbox_pb.js";
import { type CallOptions, refuseUnknown, signalOf } from "./options.js";
import { Sandbox } from "./sandbox.js";
import { bindService, type ServiceClient } from "./service.js";
import { present, Transport } from "./transport.js";

/** Each option beats its variable. */
export interface ClientOptions extends CallOptions, TlsOptions {
  /** `unix:PATH`, or `HOST:PORT` for TLS. SANDBOXD_ADDRESS, or else this user's socket. */
  address?: string | undefined;
  /** SANDBOXD_TOKEN. */
  token?: string | undefined;
  /** A file that holds the token. */
  tokenFile?: string | undefined;
  /** How long to keep trying what is safe to repeat. A minute by default. */
  retryMs?: number | undefined;
  /** Asked at each call for the current span as a W3C header, which the daemon continues. */
  traceparent?: (() => string | undefined) | undefined;
}

const { method } = SandboxService;
/** How long to wait for a daemon that has only just been started. */
const CONNECT_MS = 1_000;

/** A connection to a daemon. */
export class Client implements AsyncDisposable {
  readonly #connection: Connection;

  private constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Connects, and fails if no daemon answers or if it refuses the credentials. */
  static async connect(options: ClientOptions = {}): Promise<Client> {
    const { address, token, tokenFile, retryMs = 60_000, traceparent, signal, ...tls } = options;
    const { tlsCaFile, tlsCertFile, tlsKeyFile, ...rest } = tls;
    refuseUnknown(rest);
    if (!(retryMs >= 0)) throw invalidArgument("retryMs must be a number, and not negative");
    const endpoint = parseAddress(
      address || process.env.SANDBOXD_ADDRESS || defaultAddress(process.geteuid?.(), process.env),
    );
    const security = endpoint.host
      ? await findTls(endpoint.host, { tlsCaFile, tlsCertFile, tlsKeyFile })
      : credentials.createInsecure();
    const transport = new Transport(
      endpoint,
      security,
      await findToken(token, tokenFile),
      traceparent,
    );
    try {
      const greet = () => transport.call(AdminService.method.getCaller, [{}], signal);
      await new Backoff(CONNECT_MS, signal).retry(greet);
    } catch (error) {
      transport.close();
      throw error;
    }
    return new Client(new Connection(transport, retryMs));
  }

  /** Makes a sandbox. An abort deletes it again, unless the request has its own `requestId`. */
  async create(request: CreateRequest = {}, options?: CallOptions): Promise<Sandbox> {
    const info = await createSandbox(this.#connection, request, signalOf(options));
    return new Sandbox(this.#connection, info, true);
  }

  /** Finds a sandbox, also one that has ended. */
  async get(idOrName: string, options?: CallOptions): Promise<Sandbox> {
    const request = { sandboxId: idOrName };
    const { sandbox } = await this.#connection.call(method.getSandbox, request, signalOf(options));
    return new Sandbox(this.#connection, present(sandbox), false);
  }

  /** The calls of any service in `sandboxd/v1`. Each is sent once. */
  service<S extends DescService>(service: S): ServiceClient<S> {
    return bindService(this.#connection.transport, service);
  }

  /** Ends all calls, once aborted commands have been killed. Sandboxes and commands live on. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
