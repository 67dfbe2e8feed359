/** A client's recent renders, by the text that shows a request to be one of theirs. */

import type { Prompt, Variables } from "./prompt.js";

const MOST_RENDERS = 2000;
// Between two of a render's texts a body has some JSON, and perhaps a short message of the framework's.
const NEARBY_CHARACTERS = 2000;

/** What the server needs in order to render it again. One stands for all that have the same prefix. */
export interface Render extends Pick<Prompt, "render_id" | "template" | "version" | "model" | "path"> {
  variables: Variables;
  /** How many of them have served no call yet. */
  unused: number;
}

/** The newest render of a text, and before it that of a canary's other side, if it has the same text. */
export type Twins = [Render, Render?];

interface Group {
  /** The first text, as it stands in JSON. */
  escaped?: string;
  byLaterTexts: Map<string, Entry>;
}

interface Entry {
  render: Render;
  twin?: Render;
  laterTexts: string[];
  escaped?: string[];
  serial: number;
}

export class Renders {
  readonly #byFirstText = new Map<string, Group>();
  #count = 0;
  #serial = 0;

  get isEmpty(): boolean {
    return this.#count === 0;
  }

  add({ render_id, template, version, model, path, prefix_text }: Prompt, variables: Variables): void {
    const first = prefix_text[0];
    if (!first) return;
    let group = this.#byFirstText.get(first);
    if (!group) this.#byFirstText.set(first, (group = { byLaterTexts: new Map() }));
    const key = prefix_text.length > 1 ? prefix_text.slice(1).join("\0") : "";
    const known = group.byLaterTexts.get(key);
    const own = known?.twin?.version === version ? known.twin : known?.render;
    const unused = own?.version === version ? own.unused + 1 : 1;
    const render = { render_id, template, version, model, path, variables: { ...variables }, unused };
    if (known) {
      if (known.render.version !== version) known.twin = known.render;
      known.render = render;
      known.serial = ++this.#serial;
    } else {
      group.byLaterTexts.set(key, { render, laterTexts: prefix_text.slice(1), serial: ++this.#serial });
      if (++this.#count > MOST_RENDERS) this.#dropOlderHalf();
    }
  }

  /** The render of which `body` holds the most text, and of those the newest. */
  find(body: string): Twins | undefined {
    let best: Entry | undefined;
    let bestScore = 0;
    for (const [first, group] of this.#byFirstText) {
      const text = (group.escaped ??= escaped(first));
      const start = indexOfLong(body, text);
      if (start < 0) continue;
      for (const entry of group.byLaterTexts.values()) {
        entry.escaped ??= entry.laterTexts.map(escaped);
        const score = text.length + scoreOf(body, start + text.length, entry.escaped);
        if (!best || score > bestScore || (score === bestScore && entry.serial > best.serial)) {
          [best, bestScore] = [entry, score];
        }
      }
    }
    if (!best) return undefined;
    best.serial = ++this.#serial;
    const { render, twin } = best;
    const areSides = twin?.template === render.template && [render, twin].every(hasDraw);
    return areSides ? [render, twin] : [render];
  }

  clear(): void {
    this.#byFirstText.clear();
    this.#count = 0;
  }

  /** Each first text keeps a render if there is room, so that sessions never push out a prompt from start-up. */
  #dropOlderHalf(): void {
    const spared = this.#byFirstText.size < MOST_RENDERS / 4 ? 1 : 0;
    const entries = [...this.#byFirstText.values()].flatMap((group) => [...group.byLaterTexts.values()]);
    const middle = entries.map((entry) => entry.serial).sort((a, b) => a - b)[entries.length >> 1]!;
    for (const [first, { byLaterTexts }] of this.#byFirstText) {
      for (const [key, { serial }] of byLaterTexts)
        if (serial < middle && byLaterTexts.size > spared && byLaterTexts.delete(key)) this.#count--;
      if (byLaterTexts.size === 0) this.#byFirstText.delete(first);
    }
  }
}

function hasDraw({ render_id }: Render): boolean {
  return render_id.includes("~");
}

/** Frameworks may trim a text. */
function escaped(text: string): string {
  return JSON.stringify(text.trim()).slice(1, -1);
}

/** `indexOf` can take quadratic time over a long text that repeats itself, so only its start is searched for. */
function indexOfLong(body: string, text: string): number {
  const opening = text.slice(0, 200);
  let at = body.indexOf(opening);
  while (at >= 0 && body.slice(at, at + text.length) !== text) at = body.indexOf(opening, at + 1);
  return at;
}

/** A text counts for less the farther on it stands: another tenant's name may be in the user's question. */
function scoreOf(body: string, start: number, texts: string[]): number {
  let score = 0;
  for (const text of texts) {
    const gap = indexOfLong(body.slice(start, start + NEARBY_CHARACTERS + text.length), text);
    if (gap < 0) break;
    score += (NEARBY_CHARACTERS - gap) * 1000 + text.length;
    start += gap + text.length;
  }
  return score;
}
