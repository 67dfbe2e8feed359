/** Usage events and counts of local renders, on their way to the server. */

import type { Api } from "./api.js";
import { ApiError, Unreachable, isOutage, reasonOf } from "./errors.js";
import type { Folder } from "./folder.js";
import { type Warn, later, process, within } from "./runtime.js";
import type { LocalRenders, UsageBatch, UsageReceipt } from "./schema.js";

export type UsageEvent = UsageBatch["events"][number];

const PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 10_000;
const SEND_TIMEOUT_MS = 30_000;
const EXIT_WAIT_MS = 5000;
// About 300 KB, since proxies often refuse a body over 1 MB.
const BATCH_EVENTS = 500;
const QUARTER_MS = 900_000;
const NEVER_CONNECTED = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|UND_ERR_CONNECT_TIMEOUT)$/;

/** Those with something to send before the program ends. */
const unsent = new Set<Reports>();
let watchesExit = false;

function finishAll(): void {
  watchesExit = false;
  for (const reports of unsent) void reports.finish();
}

interface Count {
  template: string;
  version: number;
  quarter: number;
  count: number;
}

/** An event leaves the queue only when the server has answered for it. Its id makes a repeat harmless. */
export class Reports {
  lost = 0;
  #events: UsageEvent[] = [];
  #settled = 0;
  #counts: Count[] = [];
  readonly #newestCounts = new Map<string, Count[]>();
  #sending?: Promise<boolean>;
  #isDue = false;
  #pauseMs = PAUSE_MS;

  constructor(
    private readonly api: Api,
    private readonly folder: Folder | undefined,
    private readonly mostEvents: number,
    private readonly warn: Warn,
  ) {}

  add(event: UsageEvent): void {
    if (this.#events.length >= this.mostEvents) {
      return this.lose(1, "the queue of usage events is full.", "Raise `maxQueuedEvents`.");
    }
    this.#events.push(event);
    this.#sendLater();
  }

  countRender(template: string, version: number, now: number): void {
    const quarter = Math.floor(now / QUARTER_MS);
    const newest = this.#newestCounts.get(template) ?? [];
    const known = newest.find((each) => each.version === version && each.quarter === quarter);
    if (known) return void known.count++;
    const count = { template, version, quarter, count: 1 };
    this.#counts.push(count);
    this.#newestCounts.set(template, [...newest.filter((each) => each.quarter === quarter), count]);
    this.#sendLater();
  }

  lose(events: number, what: string, why: string): void {
    this.lost += events;
    this.warn(what, `${why} (${this.lost} lost in all)`);
  }

  /** False if some of the events that are queued now are still queued after `timeoutMs`. */
  async flush(timeoutMs: number): Promise<boolean> {
    const deadline = Date.now() + timeoutMs;
    const goal = this.#settled + this.#events.length;
    if (this.#sending) await within(timeoutMs, this.#sending);
    // Counts alone are tried once: they are not worth a wait.
    for (let hasCounts = this.#counts.length > 0; hasCounts || this.#settled < goal; hasCounts = false) {
      const leftMs = deadline - Date.now();
      if (leftMs <= 0) break;
      if (!(await within(leftMs, this.#sendBatch(leftMs))) && this.#settled < goal) {
        await within(Math.min(deadline - Date.now(), PAUSE_MS / 2), new Promise(() => {}));
      }
    }
    if (this.#settled < goal) return false;
    await within(deadline - Date.now(), this.#sendLeftBehind(deadline - Date.now()));
    return true;
  }

  async finish(): Promise<void> {
    unsent.delete(this);
    await this.flush(EXIT_WAIT_MS);
    const events = this.#events;
    this.#settled += events.length;
    this.#events = [];
    this.#takeCounts(Infinity);
    let left = 0;
    for (let start = 0; start < events.length; start += BATCH_EVENTS) {
      const batch = events.slice(start, start + BATCH_EVENTS);
      if (!(await this.folder?.leaveEvents(batch))) left += batch.length;
    }
    if (left > 0)
      this.lose(left, "the server is still away, so usage events are lost.", `There were ${left}.`);
  }

  #sendLater(): void {
    unsent.add(this);
    if (!watchesExit) process.once?.("beforeExit", finishAll);
    watchesExit = true;
    if (this.#isDue) return;
    this.#isDue = true;
    later(() => void this.#sendAll(), this.#pauseMs);
  }

  async #sendAll(): Promise<void> {
    let isSent = this.#isEmpty || (await this.#sendBatch(SEND_TIMEOUT_MS));
    while (isSent && this.#events.length >= BATCH_EVENTS) isSent = await this.#sendBatch(SEND_TIMEOUT_MS);
    if (isSent) await this.#sendLeftBehind(SEND_TIMEOUT_MS);
    this.#pauseMs = isSent ? PAUSE_MS : Math.min(2 * this.#pauseMs, LONGEST_PAUSE_MS);
    this.#isDue = false;
    if (this.#isEmpty) unsent.delete(this);
    else this.#sendLater();
  }

  /** What other processes wrote to the folder as they ended during an outage. */
  async #sendLeftBehind(timeoutMs: number): Promise<void> {
    if (!this.folder || this.api.isAway || timeoutMs <= 0) return;
    for await (const batch of this.folder.leftEvents()) if (!(await this.#post(batch, [], timeoutMs))) return;
  }

  get #isEmpty(): boolean {
    return this.#events.length === 0 && this.#counts.length === 0;
  }

  /** One batch is under way at a time. */
  #sendBatch(timeoutMs: number): Promise<boolean> {
    return (this.#sending ??= this.#deliver(timeoutMs).finally(() => (this.#sending = undefined)));
  }

  async #deliver(timeoutMs: number): Promise<boolean> {
    const queue = this.#events;
    const events = queue.slice(0, BATCH_EVENTS);
    const isAnswered = await this.#post(events, this.#takeCounts(BATCH_EVENTS), timeoutMs);
    if (isAnswered && queue === this.#events) this.#settled += queue.splice(0, events.length).length;
    return isAnswered;
  }

  /** Whether the server has answered for the events, be it to reject them. */
  async #post(events: UsageEvent[], counts: Count[], timeoutMs: number): Promise<boolean> {
    let rejections: string[];
    try {
      const batch: UsageBatch = { events, renders: counts.map(asLocalRenders) };
      const { rejected } = await this.api.post<UsageReceipt>("usage", batch, timeoutMs);
      if (!Array.isArray(rejected)) throw new Unreachable("not_ondol", "The answer is not Ondol's receipt.");
      rejections = rejected.map((each) => each.detail);
    } catch (error) {
      if (isOutage(error)) {
        // Counts have no id: where the server may have taken them, they are not sent twice.
        if (!mayHaveArrived(error)) this.#counts.unshift(...counts);
        if (events.length > 0) this.warn("usage events are waiting.", reasonOf(error));
        return false;
      }
      rejections = events.map(() => reasonOf(error));
    }
    if (rejections[0]) this.lose(rejections.length, "the server rejected usage events.", rejections[0]);
    return true;
  }

  #takeCounts(most: number): Count[] {
    this.#newestCounts.clear();
    return this.#counts.splice(0, most);
  }
}

function asLocalRenders({ template, version, quarter, count }: Count): LocalRenders {
  return { template, version, count, at: new Date(quarter * QUARTER_MS).toISOString() };
}

function mayHaveArrived(error: unknown): boolean {
  if (error instanceof ApiError) return false;
  const { status, cause } = error as Unreachable & { cause?: { cause?: { code?: string } } };
  return status === undefined ? !NEVER_CONNECTED.test(cause?.cause?.code ?? "") : status === 504;
}
