/** Puts values into a prerender's holes. Whatever it is not sure to print as the server does, it declines. */

import { OndolError } from "./errors.js";
import type { Prompt, Variables } from "./prompt.js";
import type { BlankCase, Prerender, PrerenderVariable } from "./schema.js";

/** One for each of a prerender's variables, in their order. */
export type Texts = string[];
export type Shaping = [name: string, text: string][];
type Fill = (texts: Texts) => any;

const DEEPEST = 32;
const MOST_NAMES_SHOWN = 20;
const SURROGATE = /[\ud800-\udfff]/;

let stamp = { now: 0, text: "", serial: 0 };

/** A time and a nonce, which need only be unique. Printing large numbers is slow, so it is done once a millisecond. */
function idSuffix(now: number): string {
  if (stamp.now !== now) stamp = { now, text: `.${now}.${crypto.randomUUID().slice(-12)}`, serial: 0 };
  return stamp.text + stamp.serial++;
}

export class Filler {
  readonly #variables: PrerenderVariable[];
  readonly #names: Set<string>;
  readonly #constants: string[];
  readonly #maxCharacters: number;
  readonly #answer: Fill;
  readonly #namingACache?: { request: Fill; expiresAtMs: number };
  /** For each block that has no fixed text, the places of its variables. */
  readonly #bareBlocks: number[][];
  readonly #blankCases: Map<string, BlankCase & { filler?: Filler }>;

  constructor(prerender: Prerender) {
    const { answer, marker, variables, constants, max_characters, naming_a_cache } = prerender;
    const names = variables.map((each) => each.name);
    this.#variables = variables;
    this.#names = new Set(names);
    this.#constants = constants;
    this.#maxCharacters = max_characters;
    this.#answer = fillerOf(answer, marker, names);
    this.#bareBlocks = prerender.bare_blocks.map((block) => block.map((name) => names.indexOf(name)));
    this.#blankCases = new Map(prerender.blank_cases.map((each) => [each.blocks.join(), { ...each }]));
    if (naming_a_cache) {
      const request = fillerOf(naming_a_cache.request, marker, names);
      this.#namingACache = { request, expiresAtMs: naming_a_cache.expires_at * 1000 };
    }
  }

  /** Undefined if only the server can print these values. Throws for one that is missing or mistyped. */
  print(variables: Variables): Texts | undefined {
    const texts: Texts = [];
    const missing: string[] = [];
    let characters = 0;
    for (const variable of this.#variables) {
      const value = Object.hasOwn(variables, variable.name) ? variables[variable.name] : undefined;
      if (value === undefined && variable.required) missing.push(variable.name);
      const text = value === undefined ? variable.default_text : toText(value);
      if (text === undefined || (characters += text.length) > this.#maxCharacters) return undefined;
      if (value !== undefined) checkType(variable, value);
      texts.push(text);
    }
    if (missing.length > 0) throw this.#missing(missing, variables);
    return texts;
  }

  /** The texts that call for a prerender of their own, if any does. */
  shaping(texts: Texts): Shaping | undefined {
    let shaping: Shaping | undefined;
    this.#variables.forEach(({ name, shapes_request }, at) => {
      if (shapes_request === "always" || (shapes_request === "if_blank" && isBlank(texts[at]!))) {
        (shaping ??= []).push([name, texts[at]!]);
      }
    });
    return shaping;
  }

  /** One with the right blocks for these texts, found with no call. Throws if the server would. */
  spareFor(texts: Texts): Filler | undefined {
    const blank = this.#bareBlocks.flatMap((block, number) =>
      block.every((at) => isBlank(texts[at]!)) ? [number] : [],
    );
    if (blank.length === 0) return this;
    const known = this.#blankCases.get(blank.join());
    if (known?.refusal) throw new OndolError(known.refusal.code, known.refusal.detail, "variables");
    return known?.prerender ? (known.filler ??= new Filler(known.prerender)) : undefined;
  }

  fill(texts: Texts, variables: Variables, now: number): Prompt {
    const prompt: Prompt = this.#answer(texts);
    prompt.render_id += idSuffix(now);
    if (this.#namingACache && now < this.#namingACache.expiresAtMs) {
      prompt.request = this.#namingACache.request(texts);
    }
    for (const name of this.#unknown(variables)) {
      const reason = this.#constants.includes(name)
        ? "is a constant in this version"
        : "is not used by this version";
      prompt.warnings.push({
        code: "unknown_variable",
        message: `\`${name}\` ${reason}, so its value was ignored.`,
      });
    }
    return prompt;
  }

  #unknown(variables: Variables): string[] {
    const unknown = [];
    for (const name of Object.keys(variables)) {
      if (!this.#names.has(name) && variables[name] !== undefined && unknown.length < MOST_NAMES_SHOWN) {
        unknown.push(name.slice(0, 100));
      }
    }
    return unknown;
  }

  #missing(missing: string[], variables: Variables): OndolError {
    const listed = (names: string[]) => names.map((name) => `\`${name}\``).join(", ");
    const unknown = this.#unknown(variables);
    const hint = unknown.length > 0 ? ` You sent ${listed(unknown)}, which this version does not use.` : "";
    const [noun, attr] =
      missing.length > 1 ? ["variables", "variables"] : ["variable", `variables.${missing[0]}`];
    return new OndolError("missing_variable", `Missing ${noun}: ${listed(missing)}.${hint}`, attr);
  }
}

/** As Python has it: a byte-order mark is no space there, and five control characters are. */
function isBlank(text: string): boolean {
  return !/[^\s\x1c-\x1f\x85]|\ufeff/.test(text);
}

/** A function that builds a fresh copy of `node` with its holes filled. Texts are never parsed or escaped. */
function fillerOf(node: unknown, marker: string, names: string[]): Fill {
  if (typeof node === "string" && node.includes(marker)) {
    const parts = node.split(marker).map((part, at) => (at % 2 ? names.indexOf(part) : part));
    return (texts) => {
      let text = "";
      for (const part of parts) text += typeof part === "string" ? part : texts[part];
      return text;
    };
  }
  if (Array.isArray(node)) {
    const items = node.map((item) => fillerOf(item, marker, names));
    return (texts) => items.map((item) => item(texts));
  }
  if (node === null || typeof node !== "object") return () => node;
  const fields = Object.entries(node)
    .filter(([, child]) =>
      typeof child === "string" ? child.includes(marker) : child && typeof child === "object",
    )
    .map(([key, child]) => ({ key, fill: fillerOf(child, marker, names) }));
  if (fields.length === 0) return () => ({ ...node });
  return (texts) => {
    const copy: Record<string, unknown> = { ...node };
    for (const { key, fill } of fields) copy[key] = fill(texts);
    return copy;
  };
}

function checkType({ name, type, required }: PrerenderVariable, value: unknown): void {
  if (type === "any" || (value === null && !required)) return;
  const own = value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
  if (type === "integer" ? Number.isInteger(value) : type === own) return;
  throw new OndolError(
    "wrong_type",
    `\`${name}\` is declared as ${type}, but its value is not one.`,
    `variables.${name}`,
  );
}

export function toText(value: unknown): string | undefined {
  if (typeof value === "string") return value.isWellFormed() ? value : undefined;
  return value === null ? "" : toJson(value, 0);
}

/** As the server prints data: JSON with sorted keys, and a space after each comma and colon. */
function toJson(value: unknown, depth: number): string | undefined {
  if (value === null || typeof value === "boolean") return String(value);
  if (typeof value === "string") return value.isWellFormed() ? JSON.stringify(value) : undefined;
  if (typeof value === "number") {
    // Outside this range, the two languages write numbers differently.
    return value === 0 || (Math.abs(value) >= 1e-4 && Math.abs(value) < 1e15) ? String(value) : undefined;
  }
  if (typeof value !== "object" || depth > DEEPEST) return undefined;
  const items: string[] = [];
  if (Array.isArray(value)) {
    for (const item of value) {
      const text = toJson(item, depth + 1);
      if (text === undefined) return undefined;
      items.push(text);
    }
    return `[${items.join(", ")}]`;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) return undefined;
  for (const key of Object.keys(value).sort()) {
    const child = (value as Variables)[key];
    if (child === undefined) continue;
    const text = toJson(child, depth + 1);
    // They also sort keys differently beyond U+FFFF.
    if (text === undefined || SURROGATE.test(key)) return undefined;
    items.push(`${JSON.stringify(key)}: ${text}`);
  }
  return `{${items.join(", ")}}`;
}
