// The author's unsaved work: kept in this browser until it is saved or discarded.
// A draft belongs to the page's address, query included, so `?from=2` cannot replace the usual draft.
import { find, on } from "../lib/dom";
import { hide, tell } from "./notices";
import { start } from "./page";
import { keep, keysUnder, recall } from "./storage";

const KEEP_EVERY_MS = 400;
const PREFIX = `${start.key}draft/`;

/** What is being edited: a template's spec or a partial's text. */
export interface Subject<Content> {
  read(): Content;
  load(content: Content): void;
}

interface Sent {
  json: string;
  parent: number;
}

interface Kept extends Sent {
  unanswered?: Sent[];
  message: string;
  at: number;
}

/** The draft of the editor whose address has this query. */
export const keptDraft = (query: string) => recall<Kept>(PREFIX + query);

export class Draft<Content> {
  /** The newest version whose changes the draft knows of. */
  parent = start.newest;
  /** Saves that may have arrived. */
  unanswered: Sent[] = [];
  private version = start.number;
  private saved = JSON.stringify(start.content);
  private kept: Kept | undefined;
  /** Addresses that hold a draft which is not this page's own, such as another tab's. */
  private readonly taken = new Set<string>();
  private readonly tabs = new BroadcastChannel(PREFIX);
  private readonly message = find<HTMLInputElement>("#review [name=message]");
  private timer = 0;
  private hasFailed = false;
  private hasStored = false;

  constructor(private readonly subject: Subject<Content>) {}

  async open(): Promise<void> {
    if (start.readOnly) return this.subject.load(JSON.parse(this.saved));
    this.tabs.onmessage = ({ data: [query, isKept] }) => this.storedElsewhere(query, isKept);
    this.kept = await keptDraft(location.search);
    this.subject.load(JSON.parse(this.kept?.json ?? this.saved));
    if (this.kept && this.kept.json !== this.saved) {
      this.parent = this.kept.parent;
      this.unanswered = this.kept.unanswered ?? [];
      this.message.value = this.kept.message;
      tell("restored", new Date(this.kept.at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }));
    }
    this.keep();
    on("click", "#try", (link) => {
      this.keep();
      (link as HTMLAnchorElement).search = location.search && `draft=${encodeURIComponent(location.search)}`;
    });
    this.message.addEventListener("input", () => this.keepSoon());
    document.addEventListener("visibilitychange", () => this.keep());
    addEventListener("beforeunload", (event) => {
      this.keep();
      if (this.hasFailed) event.preventDefault();
    });

    for (const key of await keysUnder(PREFIX)) {
      const query = key.slice(PREFIX.length);
      if (query === location.search) continue;
      this.taken.add(query);
      find<HTMLAnchorElement>("a", tell("elsewhere")).href = location.pathname + query;
    }
  }

  keepSoon(): void {
    this.timer ||= setTimeout(() => this.keep(), KEEP_EVERY_MS);
  }

  discard(): void {
    this.unanswered = [];
    this.subject.load(JSON.parse(this.saved));
    // What comes back is the version that the page was opened with, or that it saved last.
    this.parent = Math.max(start.newest, this.version);
  }

  willSave(json: string, parent: number): void {
    const others = this.unanswered.filter((sent) => sent.parent === parent && sent.json !== json);
    this.unanswered = [...others, { json, parent }];
    this.keep();
  }

  wasSaved(json: string, number: number): void {
    this.unanswered = [];
    this.parent = number;
    // News of a save can come late, when the page has been opened on a newer version.
    if (number >= this.version) [this.saved, this.version] = [json, number];
    this.store(undefined);
    history.replaceState(null, "", location.pathname);
    this.keep();
  }

  /** Two tabs can show one draft. If the other replaces or discards it, this one's must be stored again. */
  private storedElsewhere(query: string, isKept: boolean): void {
    if (isKept) this.taken.add(query);
    else this.taken.delete(query);
    if (query !== location.search || (isKept && !this.hasStored)) return;
    this.kept = undefined;
    this.keep();
  }

  private keep(): void {
    clearTimeout(this.timer);
    this.timer = 0;
    const json = JSON.stringify(this.subject.read());
    const message = this.message.value;
    const isDirty = json !== this.saved;
    this.showState(isDirty);
    const { parent, unanswered } = this;
    const isKept = json === this.kept?.json && parent === this.kept.parent && message === this.kept.message;
    if (!isDirty) this.store(undefined);
    else if (!isKept || (unanswered.length && unanswered !== this.kept?.unanswered) || this.hasFailed) {
      if (this.taken.has(location.search)) history.replaceState(null, "", `?draft=${Date.now()}`);
      this.store({ json, parent, unanswered, message, at: Date.now() });
    }
  }

  private store(kept: Kept | undefined): void {
    const isOwn = (kept ?? this.kept) && !this.taken.has(location.search);
    this.kept = kept;
    if (!isOwn) return;
    this.hasStored = Boolean(kept);
    const query = location.search;
    if (kept) this.tabs.postMessage([query, true]);
    keep(PREFIX + query, kept).then(
      () => {
        // Told sooner, another tab could store its own draft again before this one's was deleted.
        if (!this.kept && !kept) this.tabs.postMessage([query, false]);
        this.showFailed(false);
      },
      () => this.showFailed(Boolean(kept)),
    );
  }

  private showFailed(hasFailed: boolean): void {
    this.hasFailed = hasFailed;
    if (hasFailed) tell("unkept");
    else hide("unkept");
  }

  private showState(isDirty: boolean): void {
    const version = `Version ${this.version}${this.version < this.parent ? ` of ${this.parent}` : ""}`;
    find("#draft-state").textContent = isDirty ? "Unsaved draft" : this.version ? version : "Not saved yet";
    find("#draft-state").classList.toggle("dirty", isDirty);
    find("#draft-actions").hidden = !isDirty;
  }
}
