// The author's unsaved work: kept in this browser until it is saved or discarded.
import { find } from "../lib/dom";
import { hide, tell } from "./notices";
import { start } from "./page";
import { keep, keysUnder, recall } from "./storage";

const KEEP_AFTER_MS = 400;

/** What is being edited: a template's spec or a partial's text. */
export interface Subject<Content> {
  read(): Content;
  load(content: Content): void;
}

interface Kept {
  json: string;
  parent: number;
  at: number;
}

export class Draft<Content> {
  /** The newest version whose changes the draft knows of. */
  parent = start.newest;
  private version = start.number;
  private saved = JSON.stringify(start.content);
  // Going back to an older version is a draft of its own, so that it cannot replace the usual one.
  private slot = new URLSearchParams(location.search).has("from") && start.number !== start.newest ? String(start.number) : "";
  private timer = 0;
  private isKept = false;
  private hasFailed = false;

  constructor(private readonly subject: Subject<Content>) {
    addEventListener("pagehide", () => this.keep());
    document.addEventListener("visibilitychange", () => document.hidden && this.keep());
    addEventListener("beforeunload", (event) => {
      this.keep();
      if (this.hasFailed && this.isDirty) event.preventDefault();
    });
  }

  get isDirty(): boolean {
    return JSON.stringify(this.subject.read()) !== this.saved;
  }

  async open(): Promise<void> {
    const prefix = `${start.key}draft/`;
    const kept = start.readOnly ? undefined : await recall<Kept>(this.key);
    const isRestored = kept !== undefined && kept.json !== this.saved;
    this.subject.load(JSON.parse(kept?.json ?? this.saved));
    this.isKept = kept !== undefined;
    if (isRestored) {
      this.parent = kept.parent;
      tell("restored", new Date(kept.at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }));
    }
    this.showState(isRestored);
    const other = (await keysUnder(prefix)).find((key) => key !== this.key)?.slice(prefix.length);
    if (other === undefined || start.readOnly) return;
    const link = find<HTMLAnchorElement>("a", tell("elsewhere", other ? `from version ${other}` : "of the newest version"));
    link.href = other ? `?from=${other}` : location.pathname;
  }

  keepSoon(): void {
    this.timer ||= setTimeout(() => this.keep(), KEEP_AFTER_MS);
  }

  discard(): void {
    this.subject.load(JSON.parse(this.saved));
    // What comes back is the version that the page was opened with, or that it saved last.
    this.parent = Math.max(start.newest, this.version);
  }

  wasSaved(json: string, number: number): void {
    this.saved = json;
    this.parent = this.version = number;
    this.keep();
    if (this.slot && !this.isKept) history.replaceState(null, "", location.pathname);
    if (!this.isKept) this.slot = "";
  }

  private get key(): string {
    return `${start.key}draft/${this.slot}`;
  }

  private keep(): void {
    clearTimeout(this.timer);
    this.timer = 0;
    if (start.readOnly || !document.body.dataset.loaded) return;
    const json = JSON.stringify(this.subject.read());
    const isDirty = json !== this.saved;
    this.showState(isDirty);
    // A tab with no changes must not erase the draft of another tab.
    if (!isDirty && !this.isKept) return;
    this.isKept = isDirty;
    keep(this.key, isDirty ? { json, parent: this.parent, at: Date.now() } : undefined).then(
      () => ((this.hasFailed = false), hide("unkept")),
      () => (this.hasFailed = isDirty) && tell("unkept"),
    );
  }

  private showState(isDirty: boolean): void {
    const origin = this.version < this.parent && this.slot ? `version ${this.version} of ${this.parent}` : `version ${this.parent}`;
    const clean = this.parent ? `Showing ${origin}` : "Not saved yet";
    find("#draft-state").textContent = isDirty ? "Draft, kept in this browser" : clean;
    find("#draft-state").classList.toggle("dirty", isDirty);
    find("#discard").hidden = !isDirty;
  }
}
