/** The versions that a client holds: fetched once, refreshed in the background, and kept through an outage. */

import { type Api, templatePath } from "./api.js";
import { ApiError, Unreachable, isOutage, reasonOf } from "./errors.js";
import { Filler, type Shaping, type Texts } from "./filling.js";
import type { Folder } from "./folder.js";
import { type Warn, later } from "./runtime.js";
import type { PrerenderAnswer, PrerenderCall, Split } from "./schema.js";

const HELD_CHARACTERS = 64_000_000;
const REFRESHES_AT_ONCE = 8;

export interface Choice {
  label?: string;
  version?: number;
  model?: string;
}

export interface Held {
  name: string;
  choice: Choice;
  etag: string;
  /** Null where only the server can render. */
  filler: Filler | null;
  /** The label's other side. */
  canary?: { split: Split; filler: Filler | null };
}

/** What a prerender with some texts in place is made for. */
interface Shape {
  held: Held;
  isCanary: boolean;
  shaping: Shaping;
}

export class Prerenders {
  readonly #held = new Map<string, Held>();
  /** Those with some texts in place, the least recently used first. */
  readonly #shaped = new Map<string, { filler: Filler | null; characters: number }>();
  readonly #loading = new Map<string, Promise<any>>();
  #shapedCharacters = 0;
  #isRefreshing = false;

  constructor(
    private readonly api: Api,
    private readonly folder: Folder | undefined,
    private readonly refreshMs: number,
    private readonly warn: Warn,
  ) {}

  /** Only the first call for a choice gives a promise. */
  get(name: string, choice: Choice): Held | Promise<Held> {
    const key = keyOf(name, choice);
    return this.#held.get(key) ?? this.#once(key, () => this.#load(name, choice));
  }

  /** The filler that is right for these texts on `general`'s side, or null if the server has to render them. */
  fillerFor(held: Held, general: Filler, texts: Texts): Filler | null | Promise<Filler | null> {
    const shaping = general.shaping(texts);
    if (!shaping) return general;
    const shape = { held, isCanary: general !== held.filler, shaping };
    const known = this.#knownShape(shape);
    if (known !== undefined) return known;

    // In an outage, all that the spare lacks is the slow prefixes' fingerprints, and so their own lifetimes.
    const spare = this.api.isAway && general.spareFor(texts);
    if (spare) return spare;
    return this.#fetchShape(shape).catch((error) => {
      const spare = isOutage(error) && general.spareFor(texts);
      if (spare) return spare;
      throw error;
    });
  }

  #knownShape(shape: Shape): Filler | null | undefined {
    const key = shapeKey(shape);
    const known = this.#shaped.get(key);
    if (known && this.#shaped.delete(key)) this.#shaped.set(key, known);
    return known?.filler;
  }

  #fetchShape(shape: Shape): Promise<Filler | null> {
    const { held, isCanary, shaping } = shape;
    const key = shapeKey(shape);
    return this.#once(key, async () => {
      const call: PrerenderCall = { ...held.choice, texts: Object.fromEntries(shaping) };
      if (isCanary) call.draw = 0;
      const answer = await this.api.post<PrerenderAnswer>(templatePath(held.name, "prerender"), call);
      const filler = fillerIn(answer);
      if (answer.etag !== held.etag) return null; // The label has just moved.
      this.#keepShape(key, filler, key.length + JSON.stringify(answer).length);
      return filler;
    });
  }

  clear(): void {
    this.#held.clear();
    this.#shaped.clear();
    this.#shapedCharacters = 0;
  }

  /** Those that ask while one call is under way share its answer or its error. */
  #once<Result>(key: string, load: () => Promise<Result>): Promise<Result> {
    const loading = this.#loading.get(key) ?? load().finally(() => this.#loading.delete(key));
    this.#loading.set(key, loading);
    return loading;
  }

  async #load(name: string, choice: Choice): Promise<Held> {
    const saved = this.api.isAway && (await this.#saved(name, choice));
    if (saved) return saved;
    try {
      return await this.#fetch(name, choice);
    } catch (error) {
      const saved = isOutage(error) && (await this.#saved(name, choice));
      if (saved) return saved;
      await this.#forgetIfWithdrawn(name, choice, error);
      throw error;
    }
  }

  async #saved(name: string, choice: Choice): Promise<Held | undefined> {
    const answer = await this.folder?.read(keyOf(name, choice));
    if (typeof answer?.etag !== "string") return undefined;
    const held = heldOf(name, choice, answer);
    this.#held.set(keyOf(name, choice), held);
    this.#refreshLater();
    this.warn(`rendering \`${name}\` from the cache folder.`, "The server is away.");
    return held;
  }

  async #fetch(name: string, choice: Choice, old?: Held): Promise<Held> {
    const given = Object.entries(choice).filter(([, value]) => value !== undefined);
    const path = `${templatePath(name, "prerender")}?${new URLSearchParams(given)}`;
    const answer = await this.api.get<PrerenderAnswer>(path, old?.etag);
    if (old && !answer) return old;
    const held = heldOf(name, choice, answer);
    const key = keyOf(name, choice);
    // What was cleared while its refresh was under way stays forgotten.
    if (this.#held.get(key) === old) {
      this.#held.set(key, held);
      await this.folder?.write(key, answer!);
    }
    this.#refreshLater();
    return held;
  }

  /** What Ondol has taken back is forgotten, so that no later outage brings it back. */
  async #forgetIfWithdrawn(name: string, choice: Choice, error: unknown): Promise<boolean> {
    const status = error instanceof ApiError && !isOutage(error) ? error.status : undefined;
    if (status === 401) {
      this.clear();
      await this.folder?.clear();
    } else if (status === 404) {
      this.#held.delete(keyOf(name, choice));
      await this.folder?.remove(keyOf(name, choice));
    }
    return status === 401 || status === 404;
  }

  #keepShape(key: string, filler: Filler | null, characters: number): void {
    this.#shaped.set(key, { filler, characters });
    this.#shapedCharacters += characters;
    for (const [stalest, each] of this.#shaped) {
      if (this.#shapedCharacters <= HELD_CHARACTERS) break;
      this.#shaped.delete(stalest);
      this.#shapedCharacters -= each.characters;
    }
  }

  #refreshLater(): void {
    if (this.#isRefreshing || this.#held.size === 0) return;
    this.#isRefreshing = true;
    // Held weakly, so that a client which the program has dropped stops asking.
    later(Prerenders.#refresher(new WeakRef(this)), this.refreshMs);
  }

  static #refresher(reference: WeakRef<Prerenders>): () => void {
    return () => {
      const self = reference.deref();
      if (self) void self.#refreshAll();
    };
  }

  async #refreshAll(): Promise<void> {
    const due = [...this.#held.values()];
    const work = async () => {
      for (let held; (held = due.pop());) {
        await this.#refresh(held);
        if (this.api.isAway) return;
      }
    };
    await Promise.all(Array.from({ length: REFRESHES_AT_ONCE }, work));
    this.#isRefreshing = false;
    this.#refreshLater();
  }

  async #refresh(held: Held): Promise<void> {
    try {
      await this.#fetch(held.name, held.choice, held);
    } catch (error) {
      const what = (await this.#forgetIfWithdrawn(held.name, held.choice, error))
        ? `\`${held.name}\` no longer renders.`
        : `serving the last good version of \`${held.name}\`.`;
      this.warn(what, reasonOf(error));
    }
  }
}

function keyOf(name: string, { label, version, model }: Choice): string {
  return label === undefined && version === undefined && model === undefined
    ? name
    : JSON.stringify([name, label, version, model]);
}

function shapeKey({ held, isCanary, shaping }: Shape): string {
  return held.etag + isCanary + JSON.stringify(shaping);
}

function heldOf(name: string, choice: Choice, answer: PrerenderAnswer | undefined): Held {
  const held: Held = { name, choice, filler: fillerIn(answer), etag: answer!.etag };
  if (answer!.canary) {
    const { split, prerender } = answer!.canary;
    held.canary = { split, filler: prerender && new Filler(prerender) };
  }
  return held;
}

function fillerIn(answer: PrerenderAnswer | undefined): Filler | null {
  if (typeof answer?.etag !== "string")
    throw new Unreachable("not_ondol", "The answer is not Ondol's prerender.");
  return answer.prerender && new Filler(answer.prerender);
}
