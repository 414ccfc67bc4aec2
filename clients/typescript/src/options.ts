// Checks of what callers pass. Types do not protect JavaScript, and no option may be ignored.

import { create, type DescMessage, isMessage, ScalarType } from "@bufbuild/protobuf";
import { type Duration, DurationSchema } from "@bufbuild/protobuf/wkt";

import { invalidArgument } from "./errors.js";

export interface CallOptions {
  /** Ends the call, which then throws the signal's reason. */
  signal?: AbortSignal | undefined;
}

/** Takes what is left of an object once the known options are taken out. */
export function refuseUnknown(rest: object): void {
  const [name] = Object.keys(rest);
  if (name !== undefined) throw invalidArgument(`there is no option "${name}"`);
}

export function signalOf({ signal, ...rest }: CallOptions = {}): AbortSignal | undefined {
  refuseUnknown(rest);
  return signal;
}

export function toDuration(name: string, milliseconds: number): Duration {
  if (!Number.isFinite(milliseconds) || milliseconds < 0) {
    throw invalidArgument(
      `${name} must be a number of milliseconds, and not negative; parseDuration reads "90s"`,
    );
  }
  const whole = Math.ceil(milliseconds);
  return create(DurationSchema, {
    seconds: BigInt(Math.floor(whole / 1000)),
    nanos: (whole % 1000) * 1e6,
  });
}

/** Refuses the properties of a request that protobuf would drop or misread. */
export function refuseUnknownFields(schema: DescMessage, value: unknown): void {
  if (value === undefined || isMessage(value, schema)) return;
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw invalidArgument(`a ${schema.name} must be an object`);
  }
  if (schema.typeName === "google.protobuf.Struct") return;
  for (const [name, content] of Object.entries(value) as [string, unknown][]) {
    const member = schema.members.find((candidate) => candidate.localName === name);
    if (member === undefined) throw invalidArgument(`${schema.name} has no field "${name}"`);
    if (content === undefined) continue;
    if (member.kind === "oneof") {
      const choice = content as { case?: string; value?: unknown };
      const { case: chosen, value: inner, ...rest } = choice;
      refuseUnknown(rest);
      const field = member.fields.find((candidate) => candidate.localName === chosen);
      if (field?.message) refuseUnknownFields(field.message, inner);
      if (!field && chosen) throw invalidArgument(`${schema.name} has no case "${chosen}"`);
    } else if (member.fieldKind === "message") {
      refuseUnknownFields(member.message, content);
    } else if (member.fieldKind === "list" && !Array.isArray(content)) {
      throw invalidArgument(`${name} of ${schema.name} must be an array`);
    } else if (member.fieldKind === "map" && Symbol.iterator in Object(content)) {
      throw invalidArgument(`${name} of ${schema.name} must be a plain object`);
    } else if (member.fieldKind === "map" && member.scalar === ScalarType.STRING) {
      const [key] = Object.entries(content as object).find(([, v]) => typeof v !== "string") ?? [];
      if (key !== undefined) throw invalidArgument(`"${key}" in ${name} must be a string`);
    } else if (member.fieldKind === "scalar" && member.scalar === ScalarType.UINT32) {
      // The mode "644" would be read as decimal.
      if (typeof content !== "number") throw invalidArgument(`${name} must be a number`);
    } else if (member.fieldKind === "scalar" && member.scalar === ScalarType.UINT64) {
      if (typeof content === "string") {
        throw invalidArgument(`${name} must be a bigint; parseSize reads "512M"`);
      }
    } else if (member.message) {
      for (const item of Object.values(content as object))
        refuseUnknownFields(member.message, item);
    }
  }
}
