/** The `fetch` that has the server mark a provider call which holds a render's text, and records its usage. */

import { type Api, parseJson, templatePath } from "./api.js";
import { ApiError, OndolError, Unreachable, isOutage, reasonOf } from "./errors.js";
import type { Recorder } from "./recorder.js";
import type { Render, Renders } from "./renders.js";
import { observed } from "./responses.js";
import { type Warn, within } from "./runtime.js";
import type { RenderAnswer, RenderCall } from "./schema.js";
import { CutSystems, conversationKey, refusesThinking, withoutThinking } from "./thinking.js";

const SIGNATURE_HEADERS = ["x-amz-content-sha256", "content-digest", "digest", "content-md5", "signature"];
// Usage does not name the region, which changes the price at OpenAI, on Vertex AI and through InvokeModel.
const REGION = /^(us|eu)\.api\.openai\.com\/|\/locations\/([a-z0-9-]+)\/|\/model\/(\w+)\.anthropic.*\/invoke/;
const REFUSED_MS = 600_000;
const MOST_CONVERSATIONS = 10_000;
const UNMARKED = "a call to a provider went out without its cache markers.";

type Input = Parameters<typeof fetch>[0];

interface Call {
  render: Render;
  url: URL;
  headers: Headers;
  text: string;
  body: Record<string, unknown>;
  /** Only where the history holds Claude's thinking. */
  conversation?: string;
  /** Its report then says so, or it would look as if a gateway had dropped the markers. */
  foundServerAway?: boolean;
}

export class Instrument {
  /** Paths such as `count_tokens`, of which the server has said that they ask no model for an answer. */
  readonly #otherPaths = new Set<string>();
  /** The `dialect:id` that each address and model was last found to be. */
  readonly #models = new Map<string, string>();
  /** By address and model: until when a provider that refused our markers gets none. */
  readonly #refusedUntil = new Map<string, number>();
  /** By conversation: how many first messages go without their thinking, and whether it must go unmarked. */
  readonly #conversations = new Map<string, { staleMessages: number; isUnmarked: boolean }>();
  readonly #cutSystems = new CutSystems();
  #slowUntil = 0;

  constructor(
    private readonly api: Api,
    private readonly renders: Renders,
    private readonly recorder: Recorder,
    private readonly timeoutMs: number,
    private readonly warn: Warn,
  ) {}

  async fetch(send: typeof fetch, input: Input, init?: RequestInit): Promise<Response> {
    let call: Call | undefined;
    try {
      call = this.renders.isEmpty ? undefined : await this.#ours(input, init);
    } catch (error) {
      this.warn(UNMARKED, reasonOf(error));
    }
    if (!call) return send(input, init);
    if (!call.conversation || isSigned(call)) return this.#send(send, call, input, init);

    const { conversation } = call;
    const response = await this.#sendWithoutStaleThinking(send, call, input, init);
    if (!(await refusesThinking(response))) return response;
    void response.body?.cancel().catch(() => {});
    this.#remember(conversation, (call.body.messages as unknown[]).length, false);
    this.warn("a conversation goes on without its earlier thinking.", `${call.url.host} refused it.`);
    return this.#sendWithoutStaleThinking(send, call, input, init);
  }

  #sendWithoutStaleThinking(send: typeof fetch, call: Call, input: Input, init?: RequestInit) {
    const copy = input instanceof Request ? input.clone() : input;
    const count = this.#conversations.get(call.conversation!)?.staleMessages;
    if (!count) return this.#send(send, call, copy, init);
    const body = withoutThinking(call.body, count);
    const text = JSON.stringify(body);
    call.headers.delete("content-length");
    return this.#send(send, { ...call, body, text }, copy, { ...init, headers: call.headers, body: text });
  }

  /** Marked if it can be, and else as it is. */
  async #send(send: typeof fetch, call: Call, input: Input, init?: RequestInit): Promise<Response> {
    const outcome = await this.#mark(call);
    if (outcome === "not_ours") return send(input, init);
    call.foundServerAway = outcome === "away";
    const answer = outcome === "away" ? undefined : outcome;
    const addsUsage = Boolean(answer) && lacksUsage(call);
    const known = call.conversation ? this.#conversations.get(call.conversation) : undefined;
    let request = answer?.request;
    if (request) this.#cutSystems.remember(call.body, request);
    else if (call.conversation && !known?.isUnmarked) request = this.#cutSystems.cutAsBefore(call.body);
    const changed = request && JSON.stringify(addsUsage ? askingForUsage(request) : request);
    let refusal: Response | undefined;
    if (changed && changed !== call.text && !isSigned(call)) {
      call.headers.delete("content-length");
      const copy = input instanceof Request ? input.clone() : input;
      const startedAt = Date.now();
      const response = await send(copy, { ...init, headers: call.headers, body: changed });
      if (response.status !== 400 && response.status !== 422) {
        return this.#recorded(call, answer, response, startedAt, addsUsage);
      }
      // One that has lost thinking in an outage gives up that of the outage too, and gets its cache back.
      if (answer && known?.staleMessages && (await refusesThinking(response))) return response;
      // A gateway may refuse a marker, and then the call must fare as it would have without us.
      refusal = response;
      void refusal.body?.cancel().catch(() => {});
    }
    const startedAt = Date.now();
    const response = await send(input, init);
    if (refusal && response.ok) {
      // What one conversation's thinking is bound to says nothing of other calls.
      if (call.conversation) this.#remember(call.conversation, known?.staleMessages ?? 0, true);
      else this.#refusedUntil.set(destinationOf(call), Date.now() + REFUSED_MS);
      this.warn(UNMARKED, `With them, ${call.url.host} answered ${refusal.status}.`);
    }
    return this.#recorded(call, refusal ? undefined : answer, response, startedAt, false);
  }

  #remember(conversation: string, staleMessages: number, isUnmarked: boolean): void {
    if (this.#conversations.size >= MOST_CONVERSATIONS) this.#conversations.clear();
    this.#conversations.set(conversation, { staleMessages, isUnmarked });
  }

  async #ours(input: Input, init?: RequestInit): Promise<Call | undefined> {
    const request = input instanceof Request ? input : undefined;
    if ((init?.method ?? request?.method)?.toUpperCase() !== "POST") return undefined;
    const text = await textOf(init?.body, request);
    const twins = text?.trimStart().startsWith("{") && this.renders.find(text);
    if (!text || !twins) return undefined;
    const url = new URL(request?.url ?? String(input));
    const body = parseJson(text);
    if (!body || this.#otherPaths.has(url.pathname)) return undefined;
    const headers = new Headers(init?.headers ?? request?.headers);
    // Where a canary changes the model and not the text, only the call's model tells the sides apart.
    const render = twins.find((each) => each && goesTo(each.model, url, body)) ?? twins[0];
    return { render, url, headers, text, body, conversation: conversationKey(body) };
  }

  /** Undefined if the call has to go out as it is, though the server is there. */
  async #mark(call: Call): Promise<RenderAnswer | "not_ours" | "away" | undefined> {
    if (this.api.isAway || Date.now() < this.#slowUntil) {
      this.warn(UNMARKED, "The server is away or slow.");
      return "away";
    }
    const wasRefused = call.conversation
      ? this.#conversations.get(call.conversation)?.isUnmarked
      : Date.now() < (this.#refusedUntil.get(destinationOf(call)) ?? 0);
    if (wasRefused) return undefined;
    const answer = await within(this.timeoutMs, this.#ask(call));
    if (answer === undefined) {
      this.#slowUntil = Date.now() + 5 * this.timeoutMs;
      this.warn(UNMARKED, `The server took more than ${this.timeoutMs} ms to place them.`);
      return "away";
    }
    if (!answer || typeof answer === "string") return answer ?? undefined;
    if (!isSigned(call) || JSON.stringify(answer.request) === JSON.stringify(call.body)) return answer;
    return void this.warn(
      UNMARKED,
      "Its body is signed. Send `prompt.request`, or sign after Ondol's `fetch`.",
    );
  }

  async #ask(call: Call): Promise<RenderAnswer | "not_ours" | "away" | null> {
    const { render, url, body } = call;
    // `continues` holds the server to the render's version, and keeps its label.
    const question: RenderCall = {
      variables: render.variables,
      continues: render.render_id,
      request: body,
      path: url.pathname,
    };
    try {
      const answer = await this.api.post<RenderAnswer>(templatePath(render.template, "render"), question);
      if (!answer.render_id || !answer.request)
        throw new Unreachable("not_ondol", "The answer is not Ondol's render.");
      this.#models.set(destinationOf(call), answer.model);
      return answer;
    } catch (error) {
      const code = error instanceof ApiError && error.code;
      if (code === "unknown_path" && this.#otherPaths.size < 1000) this.#otherPaths.add(url.pathname);
      if (code === "unknown_path" || code === "text_not_found") return "not_ours";
      this.warn(UNMARKED, reasonOf(error));
      return isOutage(error) ? "away" : null;
    }
  }

  /** `marked` is the server's answer, if that is what went out. */
  #recorded(
    call: Call,
    marked: RenderAnswer | undefined,
    response: Response,
    startedAt: number,
    hidesUsage: boolean,
  ): Response {
    if (!response.ok) return response;
    const { render } = call;
    const done = (read: () => unknown) => {
      const model = marked?.model ?? this.#modelOf(call);
      if (!model)
        return this.recorder.lose(new OndolError("unknown_model", "Only the server can tell its model."));
      // A render's id names its model, so an unmarked call to another one counts as rendered elsewhere.
      const render_id = marked?.render_id ?? (model === render.model ? render.render_id : undefined);
      const origin = render_id
        ? { render_id }
        : { template: render.template, version: render.version, model };
      const timing = { at: new Date(startedAt).toISOString(), latency_ms: Date.now() - startedAt };
      const requestId = response.headers.get("x-amzn-requestid") ?? undefined;
      const region = REGION.exec(call.url.hostname + call.url.pathname)?.slice(1).find(Boolean);
      const unmarked = call.foundServerAway || undefined;
      this.recorder.addFetched(render, read, { ...origin, ...timing, region, unmarked }, requestId);
    };
    try {
      return observed(response, done, hidesUsage);
    } catch (error) {
      this.recorder.lose(error);
      return response;
    }
  }

  /** Where the server has not said, a call in the render's own form is taken to be in its dialect. */
  #modelOf(call: Call): string | undefined {
    const { render, url, body } = call;
    const known = this.#models.get(destinationOf(call));
    if (known) return known;
    const [dialect, id] = render.model.split(/:(.*)/) as [string, string];
    if (typeof body.model !== "string")
      return [id, encodeURIComponent(id)].some((each) => url.pathname.includes(each))
        ? render.model
        : undefined;
    return url.pathname.endsWith(render.path.slice(render.path.lastIndexOf("/")))
      ? `${dialect}:${body.model}`
      : undefined;
  }
}

function goesTo(model: string, url: URL, body: Call["body"]): boolean {
  const id = model.slice(model.indexOf(":") + 1);
  if (typeof body.model === "string") return body.model === id;
  const parts = [id, encodeURIComponent(id)].flatMap((each) => [`/${each}/`, `/${each}:`]);
  return parts.some((part) => url.pathname.includes(part));
}

function destinationOf({ url, body }: Call): string {
  return `${url.host}${url.pathname} ${body.model}`;
}

/** A stream of Chat Completions has usage only when it is asked for. */
function lacksUsage({ url, body }: Call): boolean {
  const options = body.stream_options as { include_usage?: boolean } | undefined;
  return body.stream === true && url.pathname.endsWith("/chat/completions") && !options?.include_usage;
}

function askingForUsage(body: Record<string, unknown>): object {
  return { ...body, stream_options: { ...(body.stream_options as object), include_usage: true } };
}

/** A stream or a form is no provider call, and is left unread. */
async function textOf(body: RequestInit["body"], request?: Request): Promise<string | undefined> {
  if (typeof body === "string") return body;
  if (body instanceof Uint8Array)
    return body[0] === "{".charCodeAt(0) ? new TextDecoder().decode(body) : undefined;
  return !body && request?.headers.get("content-type")?.includes("json") ? request.clone().text() : undefined;
}

function isSigned({ url, headers }: Call): boolean {
  return (
    /^(AWS4-|Signature |HMAC)/i.test(headers.get("authorization") ?? "") ||
    SIGNATURE_HEADERS.some((name) => headers.has(name)) ||
    url.searchParams.has("X-Amz-Signature")
  );
}
