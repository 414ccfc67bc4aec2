import { sleep } from "./abort.js";
import { hasReason, SandboxdError } from "./errors.js";

/** No attempt to connect lasts this long. */
const LONG_ATTEMPT_MS = 60_000;

function isUnavailable(error: unknown): error is SandboxdError {
  return error instanceof SandboxdError && error.code === "UNAVAILABLE";
}

function isPassing(error: unknown): boolean {
  return isUnavailable(error) || hasReason(error, "LIMIT_REACHED");
}

/** Paces the attempts at one operation that is safe to repeat. */
export class Backoff {
  #failingSince: number | undefined;
  #attemptStart = performance.now();

  constructor(
    private readonly retryMs: number,
    private readonly signal?: AbortSignal,
    private readonly isWorthRetry = isPassing,
  ) {}

  /** Waits if `error` is worth another attempt, and throws it otherwise. */
  async pause(error: unknown): Promise<void> {
    this.signal?.throwIfAborted();
    const now = performance.now();
    // A connection that was lost after so long had worked, so this is a new outage.
    const lost = error instanceof SandboxdError && error.reason === undefined;
    if (lost && now - this.#attemptStart > LONG_ATTEMPT_MS) this.reset();
    const failingFor = now - (this.#failingSince ??= now);
    if (!this.isWorthRetry(error) || failingFor >= this.retryMs) throw error;
    await sleep(Math.min(Math.max(failingFor / 2, 20), 500), this.signal);
    this.#attemptStart = performance.now();
  }

  /** The operation made progress, so the next failure starts the clock afresh. */
  reset(): void {
    this.#failingSince = undefined;
  }

  /** Makes no attempt more than `safeForMs` after the first, if one may have taken effect. */
  async retry<T>(attempt: () => Promise<T>, safeForMs = Infinity): Promise<T> {
    const began = Date.now(); // Only the wall clock counts the time for which this machine sleeps.
    let doubt: SandboxdError | undefined;
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        if (isUnavailable(error)) doubt = error;
        await this.pause(error);
        if (doubt && Date.now() - began > safeForMs) throw doubt;
      }
    }
  }
}
