/** Which side of a canary a render takes, as the server works it out. `engine/ondol/split.py` explains how. */

import { OndolError } from "./errors.js";
import { toText } from "./filling.js";
import type { Variables } from "./prompt.js";
import type { Split } from "./schema.js";

const DRAWS = 10_000;
const suffixes = new Array<string | undefined>(DRAWS);
const encoder = new TextEncoder();
const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  for (let bit = 0; bit < 8; bit++) byte = byte & 1 ? 0xedb88320 ^ (byte >>> 1) : byte >>> 1;
  return byte;
});

/** Undefined where only the server can tell, which is where it renders anyway. */
export function drawOf(split: Split, stickyKey: string | undefined, variables: Variables): number | undefined {
  let key = stickyKey ?? "";
  if (!key) {
    if (split.history) return undefined;
    for (const name of split.lasting) {
      const text = toText((Object.hasOwn(variables, name) ? variables[name] : null) ?? null);
      if (text === undefined) return undefined;
      key += text;
    }
  }
  return key ? crc32(key, split.seed) % DRAWS : Math.floor(Math.random() * DRAWS);
}

/** What a render's id ends in. Printing a number would take a tenth of a render's time. */
export function idSuffixOf(draw: number): string {
  return (suffixes[draw] ??= `~${draw}`);
}

/** Checked even where no canary runs, so that starting one breaks no caller. */
export function keyText(stickyKey: unknown): string | undefined {
  if (typeof stickyKey === "string") return stickyKey;
  if (stickyKey === undefined || stickyKey === null) return undefined;
  if (Number.isSafeInteger(stickyKey) || typeof stickyKey === "bigint") return String(stickyKey);
  const detail = "`stickyKey` must be a string or an integer, such as a user's id.";
  throw new OndolError("invalid", detail, "sticky_key");
}

/** Of the text's UTF-8. Only Node has one built in. Encoding is slow, so ASCII is spared it. */
function crc32(text: string, seed: number): number {
  let crc = ~seed;
  let at = 0;
  for (let code; at < text.length && (code = text.charCodeAt(at)) < 0x80; at++) crc = step(crc, code);
  if (at < text.length) for (const byte of encoder.encode(text.slice(at))) crc = step(crc, byte);
  return ~crc >>> 0;
}

function step(crc: number, byte: number): number {
  return CRC_TABLE[(crc ^ byte) & 0xff]! ^ (crc >>> 8);
}
