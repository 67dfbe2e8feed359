// Brings a teammate's changes into a draft of a spec or of a partial. Where both changed one thing, `choose` decides.
import { field, identifyMessages } from "./identity";
import { type Members, parse, print, type Value } from "./json";
import { compareSentences, contested, each, mergeSentences, type Piece, sentences, type Sides } from "./text";

/** The three versions as people read them. A version that does not have the thing is `undefined`. */
export interface Conflict extends Sides<string | undefined> {
  place: string[];
  /** In text: what stands around it. Such a conflict can also be answered with both, or with new text. */
  around?: [string, string];
  /** One side moved the sentence here, and the other took it out of its old place or reworded it. */
  isMove?: boolean;
}

export type Choice = "mine" | "theirs" | "both" | { text: string };

type Maybe = Value | undefined;

const PROSE = ["content", "description"];
/** Leaving one of these out of a spec means that it is empty. */
const OPTIONAL: Record<string, Value> = { tools: [], variables: new Map(), params: new Map(), cache: new Map(), jinja: new Map() };
const AROUND = 120;

/**
 * Takes and gives JSON text. `choose` gets the same conflicts in the same order, whatever it answers.
 * A base of `null` is unknown. Mine then stands in to match the parts, and `choose` gets every difference.
 */
export function merge(texts: Sides<string>, choose: (conflict: Conflict) => Choice): string {
  const hasBase = texts.base !== "null";
  const sides = each(hasBase ? texts : { ...texts, base: texts.mine }, parse);
  if (hasBase) return print(new Merger(choose, contested(each(sides, textsOf)), true).value(sides, []));
  return print(new Merger((conflict) => choose({ ...conflict, base: undefined, isMove: false }), new Map(), false).value(sides, []));
}

class Merger {
  constructor(
    private readonly choose: (conflict: Conflict) => Choice,
    private readonly contested: Map<string, "mine" | "theirs">,
    private readonly hasBase: boolean,
  ) {}

  value(sides: Sides<Maybe>, place: string[]): Maybe {
    const { base, mine, theirs } = sides;
    const [section = ""] = place;
    const added = base === undefined && !(mine !== undefined && theirs !== undefined) ? (mine ?? theirs) : undefined;
    // Only one side has it, but it may hold a sentence that was moved there.
    if (added !== undefined && this.hasBase) return this.value({ base: added, mine: added, theirs: added }, place);

    if (place.length === 1 && section in OPTIONAL && [mine, theirs].filter((side) => side === undefined).length === 1) {
      const merged = this.value(each(sides, (side) => side ?? OPTIONAL[section]), place);
      return print(merged) === print(OPTIONAL[section]) ? undefined : merged;
    }
    if (mine instanceof Map && theirs instanceof Map && (base === undefined || base instanceof Map)) {
      return this.members({ base: base ?? new Map(), mine, theirs }, place, (key) => [...place, key]);
    }
    if (Array.isArray(mine) && Array.isArray(theirs) && (base === undefined || Array.isArray(base))) {
      return this.list({ base: base ?? [], mine, theirs }, place);
    }
    if (typeof mine === "string" && typeof theirs === "string" && (base === undefined || typeof base === "string")) {
      const isProse = !place.length || PROSE.includes(place.at(-1)!) || (mine + theirs).includes("\n");
      if (isProse) return this.text({ base: base ?? "", mine, theirs }, place);
    }
    return this.whole(sides, place);
  }

  private whole<T extends Maybe>(sides: Sides<T>, place: string[], show: (side: T) => string | undefined = readable): T {
    const { base, mine, theirs } = each(sides, print);
    if (theirs === mine || (this.hasBase && mine === base)) return sides.theirs;
    if (this.hasBase && theirs === base) return sides.mine;
    return this.choose({ ...each(sides, show), place }) === "theirs" ? sides.theirs : sides.mine;
  }

  /** Merges each member with itself, wherever it stands, and then their order. */
  private members(sides: Sides<Members>, place: string[], placeOf: (id: string) => string[]): Members {
    const ids = each(sides, (side) => [...side.keys()]);
    const values = new Map([...new Set([...ids.mine, ...ids.theirs])].map((id) => [id, this.value(each(sides, (side) => side.get(id)), placeOf(id))]));
    const kept = each(ids, (side) => side.filter((id) => sides.base.has(id) && sides.mine.has(id) && sides.theirs.has(id)));
    const names = (order: string[]) => order.map((id) => placeOf(id).at(-1)).join("\n");
    const followsMine = this.whole(kept, [...place, "order"], names) === kept.mine;

    const [order, others] = followsMine ? [ids.mine, ids.theirs] : [ids.theirs, ids.mine];
    let at = 0;
    for (const id of others) {
      // Where both added something, mine goes after theirs.
      if (!order.includes(id)) {
        while (!followsMine && at < order.length && !sides.mine.has(order[at]!)) at++;
        order.splice(at, 0, id);
      }
      at = order.indexOf(id) + 1;
    }
    return new Map(order.flatMap((id) => (values.get(id) === undefined ? [] : [[id, values.get(id)!]])));
  }

  private list(sides: Sides<Value[]>, place: string[]): Value[] {
    if (place.join() === "messages") {
      const messages = identifyMessages(sides);
      const titles = new Map([messages.theirs, messages.mine].flatMap((side) => [...side].map(([id, message], at) => [id, titleOf(message, at)])));
      return [...this.members(messages, place, (id) => [titles.get(id)!]).values()];
    }
    if (place.join() === "tools") {
      const tools = each(sides, (side) => new Map(side.map((tool) => [String(field(tool, "name")), tool])));
      return [...this.members(tools, place, (name) => [...place, name]).values()];
    }
    const lines = each(sides, (side) => side.map((item) => `\n${print(item)}`));
    const merged = this.pieces(lines).flatMap((piece) =>
      Array.isArray(piece) ? piece : this.whole(piece, place, (side) => side.join("").slice(1) || undefined),
    );
    // Such as a schema's `required`, to which both added one name.
    const isSet = [lines.mine, lines.theirs].every((side) => new Set(side).size === side.length);
    return (isSet ? [...new Set(merged)] : merged).map(parse);
  }

  private text(sides: Sides<string>, place: string[]): string {
    const pieces = this.pieces(each(sides, sentences)).flatMap((piece) => (Array.isArray(piece) ? this.withMoves(piece, place) : [piece]));
    const settled = (piece?: Piece) => (Array.isArray(piece) ? piece.join("") : "");
    const merged = pieces.map((piece, at) => {
      if (Array.isArray(piece)) return piece.join("");
      const { mine, theirs } = each(piece, (side) => side.join(""));
      const choice = this.choose({
        ...each(piece, (side) => (side.length ? side.join("").replace(/^\s/, "") : undefined)),
        place: place.filter((step) => step !== "content"),
        around: [pieces.slice(0, at).slice(-AROUND).map(settled).join("").slice(-AROUND), pieces.slice(at + 1, at + AROUND).map(settled).join("").slice(0, AROUND)],
        isMove: !piece.base.length && !(mine && theirs),
      });
      if (typeof choice === "string") return { mine, theirs, both: theirs + mine }[choice];
      return choice.text && ((mine || theirs).match(/^\s/)?.[0] ?? "") + choice.text;
    });
    return merged.join("").replace(/^\s/, "");
  }

  private pieces(sides: Sides<string[]>): Piece[] {
    return this.hasBase ? mergeSentences(sides) : compareSentences(sides);
  }

  private withMoves(settled: string[], place: string[]): Piece[] {
    if (place.length && place.at(-1) !== "content") return [settled];
    return settled.map((sentence) => {
      const mover = this.contested.get(sentence.trim());
      return mover ? { base: [], mine: [], theirs: [], [mover]: [sentence] } : [sentence];
    });
  }
}

function textsOf(root: Value): string[] {
  const messages = field(root, "messages");
  const texts = Array.isArray(messages) ? messages.map((message) => field(message, "content")) : [root];
  return texts.filter((text) => typeof text === "string");
}

const titleOf = (message: Value, at: number) => `Message ${at + 1} · ${field(message, "role") ?? (field(message, "placeholder") ? "placeholder" : "tool calls")}`;

function readable(value: Maybe): string | undefined {
  const text = field(value, "role") ? field(value, "content") : value;
  return text === undefined || typeof text === "string" ? text : print(text);
}
