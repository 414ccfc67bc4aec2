import { randomUUID } from "node:crypto";

import type { MessageInitShape } from "@bufbuild/protobuf";

import { awaitBriefly, OVERTAKING_MS } from "./abandon.js";
import { onAbort, sleep } from "./abort.js";
import { Backoff } from "./backoff.js";
import type { Connection } from "./connection.js";
import * as wire from "./gen/sandboxd/v1/sandbox_pb.js";
import { type Lease, leaseMessage } from "./lease.js";
import { present } from "./transport.js";

/** The fields of a CreateSandboxRequest, with a lease in milliseconds. */
export type CreateRequest = Omit<
  Extract<MessageInitShape<typeof wire.CreateSandboxRequestSchema>, { $typeName?: undefined }>,
  "lease"
> & { lease?: Lease };

const { method } = wire.SandboxService;
const WITHDRAWAL_MS = 10_000;
/** The daemon knows the id of a create for an hour. */
const REPEATABLE_MS = 55 * 60_000;

export async function createSandbox(
  connection: Connection,
  request: CreateRequest,
  signal?: AbortSignal,
): Promise<wire.Sandbox> {
  signal?.throwIfAborted();
  const requestId = request.requestId || randomUUID();
  const message = { ...request, requestId, lease: leaseMessage(request.lease) };
  const send = (cutBy?: AbortSignal) =>
    connection
      .backoff(signal)
      .retry(
        () => connection.transport.call(method.createSandbox, [message], cutBy),
        REPEATABLE_MS,
      );
  // A caller that chose the id may mean to come back for the sandbox.
  if (request.requestId) return present((await send(signal)).sandbox);

  const cut = new AbortController();
  const creating = send(cut.signal);
  const giveUp = async () => {
    const answered = await awaitBriefly(creating);
    cut.abort();
    // If this fails, the lease ends the sandbox.
    await withdraw(connection, requestId, answered ? 0 : OVERTAKING_MS).catch(() => undefined);
  };
  let withdrawal: Promise<void> | undefined;
  const unsubscribe = onAbort(signal, () => {
    withdrawal = connection.finishBeforeClose(giveUp());
  });
  try {
    const { sandbox } = await creating;
    signal?.throwIfAborted();
    return present(sandbox);
  } finally {
    unsubscribe();
    await withdrawal;
  }
}

/** Deletes what a create made, and tries for `patienceMs` since it may have overtaken that. */
async function withdraw(connection: Connection, createRequestId: string, patienceMs: number) {
  const deadline = AbortSignal.timeout(WITHDRAWAL_MS);
  const end = performance.now() + patienceMs;
  const remove = () =>
    new Backoff(Math.min(connection.retryMs, WITHDRAWAL_MS / 2)).retry(() =>
      connection.transport.call(method.deleteSandbox, [{ createRequestId }], deadline),
    );
  while (!(await remove()).existed && performance.now() < end) await sleep(100);
}
