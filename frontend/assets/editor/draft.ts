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

interface Kept {
  json: string;
  parent: number;
  message: string;
  at: number;
}

/** The draft of the editor whose address has this query. */
export const keptDraft = (query: string) => recall<Kept>(PREFIX + query);

export class Draft<Content> {
  /** The newest version whose changes the draft knows of. */
  parent = start.newest;
  private version = start.number;
  private saved = JSON.stringify(start.content);
  private kept: Kept | undefined;
  /** Addresses that hold a draft which is not this page's own, such as another tab's. */
  private readonly taken = new Set<string>();
  private readonly tabs = new BroadcastChannel(PREFIX);
  private readonly message = find<HTMLInputElement>("#review [name=message]");
  private timer = 0;
  private hasFailed = false;

  constructor(private readonly subject: Subject<Content>) {}

  async open(): Promise<void> {
    if (start.readOnly) return this.subject.load(JSON.parse(this.saved));
    this.tabs.onmessage = ({ data: [query, isKept] }) => void (isKept ? this.taken.add(query) : this.taken.delete(query));
    this.kept = await keptDraft(location.search);
    this.subject.load(JSON.parse(this.kept?.json ?? this.saved));
    if (this.kept && this.kept.json !== this.saved) {
      this.parent = this.kept.parent;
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
    this.subject.load(JSON.parse(this.saved));
    // What comes back is the version that the page was opened with, or that it saved last.
    this.parent = Math.max(start.newest, this.version);
  }

  wasSaved(json: string, number: number): void {
    this.saved = json;
    this.parent = this.version = number;
    this.store(undefined);
    history.replaceState(null, "", location.pathname);
    this.keep();
  }

  private keep(): void {
    clearTimeout(this.timer);
    this.timer = 0;
    const json = JSON.stringify(this.subject.read());
    const message = this.message.value;
    const isDirty = json !== this.saved;
    this.showState(isDirty);
    if (!isDirty) this.store(undefined);
    else if (json !== this.kept?.json || this.parent !== this.kept.parent || message !== this.kept.message || this.hasFailed) {
      if (this.taken.has(location.search)) history.replaceState(null, "", `?draft=${Date.now()}`);
      this.store({ json, parent: this.parent, message, at: Date.now() });
    }
  }

  private store(kept: Kept | undefined): void {
    const isOwn = (kept ?? this.kept) && !this.taken.has(location.search);
    this.kept = kept;
    if (!isOwn) return;
    this.tabs.postMessage([location.search, Boolean(kept)]);
    keep(PREFIX + location.search, kept).then(
      () => this.showFailed(false),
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
