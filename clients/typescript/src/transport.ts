import { isIP } from "node:net";

import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";

import { onAbort } from "./abort.js";
import type { Endpoint } from "./address.js";
import { errorFromStatus, noAnswer, SandboxdError } from "./errors.js";
import { HANDSHAKE_MS, ImpatientCredentials } from "./handshake.js";
import { refuseUnknownFields } from "./options.js";

export type Method<I extends DescMessage, O extends DescMessage> = Pick<
  DescMethod,
  "name" | "parent"
> & { input: I; output: O };

export type Requests<I extends DescMessage> =
  | Iterable<MessageInitShape<I>>
  | AsyncIterable<MessageInitShape<I>>;

const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  // What is on its way when a connection breaks must fit in the history that a sandbox keeps.
  "grpc-node.flow_control_window": 2 << 20,
  // The largest answer of ExecService.Run, and some room.
  "grpc.max_receive_message_length": 65 << 20,
  "grpc.keepalive_time_ms": 15_000,
  "grpc.keepalive_timeout_ms": 20_000,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 500,
  "grpc.enable_retries": 0,
  "grpc.service_config_disable_resolution": 1,
  "grpc.use_local_subchannel_pool": 1,
};

const unchanged = (bytes: Buffer) => bytes;

/** Makes single attempts at calls to one daemon. */
export class Transport {
  readonly #address: string;
  readonly #client: grpc.Client;
  readonly #security: ImpatientCredentials;
  readonly #metadata = new grpc.Metadata();
  readonly #traceparent: (() => string | undefined) | undefined;
  readonly #openCalls = new Set<(error: unknown) => void>();
  #closed: SandboxdError | undefined;

  constructor(
    { address, target, host }: Endpoint,
    security: grpc.ChannelCredentials,
    token?: string,
    traceparent?: () => string | undefined,
  ) {
    this.#traceparent = traceparent;
    this.#address = address;
    const options = { ...CHANNEL_OPTIONS };
    // grpc-js would send an IP address as the TLS server name, which Node refuses since version 25.
    // The credentials still check the certificate against the address.
    if (host && isIP(host)) options["grpc.ssl_target_name_override"] = "sandboxd.invalid";
    this.#security = new ImpatientCredentials(security);
    this.#client = new grpc.Client(target, this.#security, options);
    if (token !== undefined) this.#metadata.set("authorization", `Bearer ${token}`);
  }

  get connected(): boolean {
    return this.#state() === grpc.connectivityState.READY;
  }

  /** Makes a call of any kind. Leaving the iteration cancels it. */
  async *stream<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    requests: Requests<I>,
    signal?: AbortSignal,
  ): AsyncGenerator<MessageShape<O>, void> {
    signal?.throwIfAborted();
    if (this.#closed) throw this.#closed;
    const path = `/${method.parent.typeName}/${method.name}`;
    const call = this.#client.makeBidiStreamRequest(path, unchanged, unchanged, this.#headers());
    call.on("error", () => undefined); // The status tells the same.
    const ended = new Promise<grpc.StatusObject>((resolve) => call.on("status", resolve));

    const failures: unknown[] = [];
    const fail = (error: unknown) => {
      failures.push(error);
      call.cancel();
    };
    this.#openCalls.add(fail);
    const unsubscribe = onAbort(signal, () => {
      fail(signal?.reason);
    });
    // The system takes minutes to give up on a host that drops packets.
    const giveUp = () => {
      if (this.#state() !== grpc.connectivityState.CONNECTING) return;
      fail(noAnswer(this.#address, "no handshake"));
    };
    const watchdog = this.connected ? undefined : setTimeout(giveUp, HANDSHAKE_MS).unref();
    // The caller may never read to the end.
    void ended.then(() => this.#openCalls.delete(fail));
    send(call, method.input, requests).catch(fail);

    try {
      for await (const bytes of call as AsyncIterable<Buffer>) {
        if (failures.length > 0) break;
        yield fromBinary(method.output, bytes);
      }
    } catch (error) {
      if (!(error instanceof Error && "metadata" in error)) throw error;
    } finally {
      clearTimeout(watchdog);
      unsubscribe();
      this.#openCalls.delete(fail);
      call.cancel();
      call.destroy();
    }
    if (failures.length > 0) throw failures[0];
    const end = await ended;
    if (end.code !== grpc.status.OK) throw errorFromStatus(end, this.#address);
  }

  /** Makes a call that has one response. */
  async call<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    requests: Requests<I>,
    signal?: AbortSignal,
  ): Promise<MessageShape<O>> {
    let last: MessageShape<O> | undefined;
    for await (const response of this.stream(method, requests, signal)) last = response;
    return present(last);
  }

  close(): void {
    this.#closed ??= new SandboxdError("CANCELLED", "the client is closed");
    for (const fail of this.#openCalls) fail(this.#closed);
    this.#client.close();
    this.#security.hangUp();
  }

  #headers(): grpc.Metadata {
    const traceparent = this.#traceparent?.();
    if (!traceparent) return this.#metadata;
    const headers = this.#metadata.clone();
    headers.set("traceparent", traceparent);
    return headers;
  }

  #state(): grpc.connectivityState {
    return this.#client.getChannel().getConnectivityState(false);
  }
}

/** Returns a part of an answer that the API promises. */
export function present<T>(part: T | undefined): T {
  if (part === undefined) throw new SandboxdError("INTERNAL", "the daemon's answer is incomplete");
  return part;
}

/** Writes as fast as the daemon reads, and lets go of `requests` if the call ends first. */
async function send<I extends DescMessage>(
  call: grpc.ClientDuplexStream<Buffer, Buffer>,
  schema: I,
  requests: Requests<I>,
): Promise<void> {
  let wake: (() => void) | undefined;
  call.on("drain", () => wake?.()).on("close", () => wake?.());
  const isOver = () => call.destroyed;
  for await (const request of requests) {
    if (isOver()) return;
    refuseUnknownFields(schema, request);
    const bytes = toBinary(schema, create(schema, request));
    if (!call.write(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length))) {
      await new Promise<void>((resolve) => (wake = resolve));
    }
    if (isOver()) return;
  }
  call.end();
}
