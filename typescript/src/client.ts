import { Api, templatePath } from "./api.js";
import { OndolError } from "./errors.js";
import { Instrument } from "./fetch.js";
import { Folder } from "./folder.js";
import { Prerenders } from "./prerenders.js";
import type { Prompt, Variables } from "./prompt.js";
import { Recorder } from "./recorder.js";
import { Renders } from "./renders.js";
import { Reports } from "./reports.js";
import { process, throttled } from "./runtime.js";
import type { RenderCall } from "./schema.js";
import { drawOf, idSuffixOf, keyText } from "./split.js";

export interface ClientOptions {
  /** By default, ONDOL_URL. */
  url?: string;
  /** By default, ONDOL_API_KEY. */
  apiKey?: string;
  /** How often to ask whether a label has moved. By default, 5000. */
  refreshMs?: number;
  /** How long a render waits for the server. By default, 5000. */
  timeoutMs?: number;
  /** How long `fetch` waits for the server before the call goes out unmarked. By default, 1000. */
  markTimeoutMs?: number;
  /** By default, 100000. */
  maxQueuedEvents?: number;
  /** A folder that lets a process start and end during an outage. By default, ONDOL_CACHE_DIR, else none. */
  cacheDir?: string;
  /** Takes the faults that are not thrown. By default, `console.warn`. */
  onWarning?: (message: string) => void;
}

export interface RenderOptions {
  /** `production`, unless a `version` is given. */
  label?: string;
  version?: number;
  /** Render for this `dialect:id` in place of the spec's. */
  model?: string;
  /** The previous turn's prompt or render id. The conversation stays on its version and model. */
  continues?: Prompt | string;
  /** This call's functions: names of the version's, and definitions of your own. It renders on the server. */
  tools?: RenderCall["tools"];
  /** Such as a user's id. It keeps its renders on one side of a canary, and is not stored. */
  stickyKey?: string | number | bigint;
}

export interface RecordOptions {
  /** The call's start. By default, the render's time. */
  at?: Date;
  latencyMs?: number;
  /** The service tier, such as `flex`, where the answer does not name it. */
  tier?: string;
  region?: string;
}

/** Make one for the whole program. */
export class Client {
  /** Hand it to an SDK. Calls that hold the text of this client's renders are then marked and recorded. */
  readonly fetch: typeof fetch;
  readonly #api: Api;
  readonly #prerenders: Prerenders;
  readonly #reports: Reports;
  readonly #recorder: Recorder;
  readonly #instrument: Instrument;
  readonly #renders = new Renders();
  #isClosed = false;

  constructor(options: ClientOptions = {}) {
    const { url = process.env?.ONDOL_URL ?? "", apiKey = process.env?.ONDOL_API_KEY ?? "" } = options;
    const { refreshMs = 5000, timeoutMs = 5000, markTimeoutMs = 1000, maxQueuedEvents = 100_000 } = options;
    for (const [name, value] of Object.entries({ refreshMs, timeoutMs, markTimeoutMs, maxQueuedEvents })) {
      // Timers take no more.
      if (!(value > 0 && value < 2 ** 31))
        throw new OndolError("invalid_setting", `\`${name}\` must be above 0 and below 2^31.`);
    }
    const warn = throttled(options.onWarning ?? ((message) => console.warn(message)));
    this.#api = new Api(url.trim(), apiKey.trim(), timeoutMs);
    const { cacheDir = process.env?.ONDOL_CACHE_DIR } = options;
    const folder = cacheDir ? new Folder(cacheDir, url.trim(), apiKey.trim(), warn) : undefined;
    this.#prerenders = new Prerenders(this.#api, folder, refreshMs, warn);
    this.#reports = new Reports(this.#api, folder, maxQueuedEvents, warn);
    this.#recorder = new Recorder(this.#reports);
    this.#instrument = new Instrument(this.#api, this.#renders, this.#recorder, markTimeoutMs, warn);
    this.fetch = this.wrapFetch(fetch.bind(globalThis));
  }

  /** As `fetch`, but the calls go out through `send`, such as one that signs them or uses a proxy. */
  wrapFetch(send: typeof fetch): typeof fetch {
    return (input, init) => this.#instrument.fetch(send, input, init);
  }

  /** How many recorded calls were unreadable, rejected, or dropped from a full queue. */
  get lostEvents(): number {
    return this.#reports.lost;
  }

  /** A version of text and plain holes renders here, after one fetch. Any other renders on the server. */
  async render(name: string, variables: Variables = {}, options: RenderOptions = {}): Promise<Prompt> {
    if (this.#isClosed) throw closed();
    if (typeof variables !== "object" || variables === null || Symbol.iterator in variables) {
      throw new OndolError("invalid", "`variables` must be an object of names and values.", "variables");
    }
    const choice = {
      label: options.label ?? undefined,
      version: options.version ?? undefined,
      model: options.model ?? undefined,
    };
    const stickyKey = keyText(options.stickyKey);
    let prompt: Prompt | undefined;
    let draw: number | undefined;
    if (!options.continues && !options.tools) {
      // Only a promise is awaited, since each `await` costs as much as the rest of a local render.
      const found = this.#prerenders.get(name, choice);
      const held = found instanceof Promise ? await found : found;
      let side = held.filler;
      if (held.canary) {
        draw = drawOf(held.canary.split, stickyKey, variables);
        if (draw === undefined) side = null;
        else if (draw < held.canary.split.canary_draws) side = held.canary.filler;
      }
      const texts = side?.print(variables);
      const chosen = texts && this.#prerenders.fillerFor(held, side!, texts);
      const filler = chosen instanceof Promise ? await chosen : chosen;
      if (texts && filler) {
        const now = Date.now();
        prompt = filler.fill(texts, variables, now);
        if (draw !== undefined) prompt.render_id += idSuffixOf(draw);
        this.#reports.countRender(prompt.template, prompt.version, now);
      }
    }
    if (!prompt) {
      const call: RenderCall = {
        ...choice,
        variables,
        plain: true,
        tools: options.tools,
        sticky_key: stickyKey,
        draw,
        continues: options.continues && renderIdOf(options.continues),
      };
      prompt = await this.#api.post<Prompt>(templatePath(name, "render"), call);
    }
    this.#renders.add(prompt, variables);
    return prompt;
  }

  /**
   * Reports a call's usage in the background, and returns `answer`. It never waits and never throws.
   *
   * `prompt` may be its `render_id`, as stored with a batch. `answer` is a provider's response or usage, a
   * result of the AI SDK, a line of a batch's results, or the list of a stream's events.
   */
  record<Answer>(prompt: Prompt | string, answer: Answer, options: RecordOptions = {}): Answer {
    try {
      if (this.#isClosed) throw closed();
      const { at, latencyMs, tier, region } = options;
      // The queue holds only what is sure to be JSON, since one bad event would cost its whole batch.
      const facts = JSON.parse(
        JSON.stringify({ render_id: renderIdOf(prompt), at, latency_ms: latencyMs, tier, region }),
      );
      this.#recorder.addGiven(typeof prompt === "string" ? undefined : prompt.template, answer, facts);
    } catch (error) {
      this.#recorder.lose(error);
    }
    return answer;
  }

  /** Waits for the server to take what was recorded. False if some is still queued after `timeoutMs`. */
  flush(timeoutMs = 30_000): Promise<boolean> {
    return this.#reports.flush(Math.min(timeoutMs, 2 ** 31 - 1));
  }

  /** Sends what is queued, for up to five seconds, and stops the background work. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#prerenders.clear();
    this.#renders.clear();
    await this.#reports.finish();
  }
}

function renderIdOf(render: Prompt | string): string {
  return typeof render === "string" ? render : render.render_id;
}

function closed(): OndolError {
  return new OndolError("closed", "This client has been closed.");
}
