import { randomUUID } from "node:crypto";

import { abandon, awaitBriefly, isGone, mayStillRun } from "./abandon.js";
import { onAbort } from "./abort.js";
import { toBuffer } from "./bytes.js";
import type { CommandResult, Launch, Output, TerminalSize } from "./command.js";
import type { Connection } from "./connection.js";
import { hasReason, invalidArgument, SandboxdError } from "./errors.js";
import { EventReader, type Offsets } from "./events.js";
import { ExecService } from "./gen/sandboxd/v1/exec_pb.js";
import { type CallOptions, signalOf } from "./options.js";
import { type ExecName, StdinWriter } from "./stdin.js";
import { present } from "./transport.js";

// The numbers of Linux, which need not be those of this machine.
const SIGNALS = {
  SIGHUP: 1,
  SIGINT: 2,
  SIGQUIT: 3,
  SIGKILL: 9,
  SIGUSR1: 10,
  SIGUSR2: 12,
  SIGTERM: 15,
  SIGCONT: 18,
  SIGSTOP: 19,
} as const;

export type SignalName = keyof typeof SIGNALS;

/** The daemon knows a finished command for ten minutes. After that it would run again. */
const REPEATABLE_MS = 9 * 60_000;

/** A command in a sandbox. Iterating gives each byte of its output once, in order. */
export class Execution implements AsyncIterable<Output> {
  readonly id: string;
  readonly #connection: Connection;
  readonly #name: ExecName;
  readonly #events: EventReader;
  readonly #stdin: StdinWriter;
  /** Ends this handle's calls. */
  readonly #cut = new AbortController();
  /** Set once the command is given up. Gives the error to report, after the kill. */
  #abandoned: Promise<unknown> | undefined;
  #unsubscribe: (() => void) | undefined;
  #reading = false;

  /** @internal */
  constructor(connection: Connection, name: ExecName, from: Offsets, signal?: AbortSignal) {
    this.id = name.execId;
    this.#connection = connection;
    this.#name = name;
    this.#events = new EventReader(connection, name, from, signal ?? this.#cut.signal);
    this.#stdin = new StdinWriter(connection, name, signal ?? this.#cut.signal);
  }

  /** @internal */
  static async start(
    connection: Connection,
    sandboxId: string,
    launch: Launch,
    detach: boolean,
    signal?: AbortSignal,
  ): Promise<Execution> {
    signal?.throwIfAborted();
    const name = { sandboxId, execId: randomUUID() };
    const execution = new Execution(connection, name, { stdout: 0, stderr: 0 });
    const starting = connection
      .backoff(signal)
      .retry(() => execution.#events.start(launch.command, detach), REPEATABLE_MS);
    execution.#unsubscribe = onAbort(signal, () => {
      execution.#giveUp(signal?.reason, starting);
    });
    try {
      await starting;
      const feeding = launch.laterStdin && execution.#feed(launch.laterStdin);
      if (detach) await feeding;
      if (execution.#abandoned) throw await execution.#abandoned;
    } catch (error) {
      execution.#unsubscribe();
      await execution.#events.close();
      throw await execution.#explain(error);
    }
    if (detach) execution.#unsubscribe();
    return execution;
  }

  /** How much output has been read. `Sandbox.attach` continues from there. */
  get offsets(): Offsets {
    return { ...this.#events.offsets };
  }

  /** Leaving the loop early lets the command run on, and the next loop continues its output. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Output, void> {
    if (this.#reading) {
      throw new SandboxdError("FAILED_PRECONDITION", "another loop is reading this output");
    }
    this.#reading = true;
    try {
      for (let output; (output = await this.#events.next()); ) yield output;
      this.#unsubscribe?.();
      if (this.#abandoned) throw await this.#abandoned;
    } catch (error) {
      if (isGone(error)) this.#unsubscribe?.();
      throw await this.#explain(error);
    } finally {
      this.#reading = false;
      await this.#events.close();
    }
  }

  /** Waits for the command to end, and discards the output that has not been read. */
  async wait(): Promise<CommandResult> {
    const outputs = this[Symbol.asyncIterator]();
    while (!(await outputs.next()).done);
    return present(this.#events.result);
  }

  /** Gives any amount of input, and waits while the command does not read. */
  async writeStdin(data: string | Uint8Array): Promise<void> {
    await this.#stdin.write(toBuffer(data), false);
  }

  async closeStdin(): Promise<void> {
    await this.#stdin.write(new Uint8Array(), true);
  }

  async resize(size: TerminalSize, options?: CallOptions): Promise<void> {
    const request = { ...this.#name, size };
    await this.#connection.call(ExecService.method.resize, request, signalOf(options));
  }

  /** Signals the command's process group. SIGKILL ends all that the command started. */
  async kill(which: SignalName | number = "SIGKILL", options?: CallOptions): Promise<void> {
    if (typeof which !== "number" && !Object.hasOwn(SIGNALS, which)) {
      throw invalidArgument(`the signal "${which}" is not known; give its Linux number`);
    }
    const request = { ...this.#name, signal: typeof which === "number" ? which : SIGNALS[which] };
    const method = ExecService.method.signal;
    // A program can tell two of any other signal from one.
    await (request.signal === SIGNALS.SIGKILL
      ? this.#connection.call(method, request, signalOf(options))
      : this.#connection.callOnce(method, [request], signalOf(options)));
  }

  /** A command that cannot be given its input is given up, unless it wants no more. */
  async #feed({ data, close }: NonNullable<Launch["laterStdin"]>): Promise<void> {
    await this.#stdin.write(data, close).catch((error: unknown) => {
      if (hasReason(error, "STDIN_CLOSED", "EXEC_FINISHED") || this.#events.result) return;
      this.#giveUp(error);
    });
  }

  #giveUp(cause: unknown, starting?: Promise<unknown>): void {
    const stop = async () => {
      await awaitBriefly(starting);
      this.#cut.abort(cause);
      return abandon(this.#connection, this.#name, cause);
    };
    this.#abandoned ??= this.#connection.finishBeforeClose(stop());
  }

  async #explain(error: unknown): Promise<unknown> {
    if (this.#abandoned) return this.#abandoned;
    const lost = error instanceof SandboxdError && error.code === "UNAVAILABLE";
    return lost ? mayStillRun(this.#name, error) : error;
  }
}
