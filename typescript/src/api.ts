/** Calls to the REST API. */

import { ApiError, OndolError, Unreachable } from "./errors.js";

const PRESUMED_AWAY_MS = 5000;
const ERROR_TYPES = ["validation_error", "client_error", "server_error"];

export function templatePath(name: string, action: string): string {
  if (typeof name !== "string" || !/^[a-z0-9]/i.test(name)) {
    throw new OndolError("invalid_name", "A name starts with a lower-case letter or a digit.");
  }
  return `templates/${encodeURIComponent(name.toWellFormed())}/${action}`;
}

export class Api {
  readonly #url: string;
  readonly #key: string;
  readonly #timeoutMs: number;
  // Taken now, since a program may make the client's own `fetch` the global one.
  readonly #fetch = fetch.bind(globalThis);
  #awayUntil = 0;

  constructor(url: string, key: string, timeoutMs: number) {
    if (!/^https?:\/\/[^/@?#]+(\/[^?#]*)?$/i.test(url) || !URL.canParse(url)) {
      const advice = "Set ONDOL_URL to the server's address, such as http://127.0.0.1:8000.";
      throw new OndolError(url ? "invalid_url" : "no_url", advice);
    }
    if (!key) throw new OndolError("no_api_key", "Set ONDOL_API_KEY to one of the team's API keys.");
    if (!/^[!-~]+$/.test(key)) {
      throw new OndolError("invalid_api_key", "The API key holds a space or a character that no key has.");
    }
    this.#url = url.replace(/\/+$/, "").replace(/\/api\/v1$/, "");
    this.#key = key;
    this.#timeoutMs = timeoutMs;
  }

  /** After a failure, work that can do without the server does not wait for it again at once. */
  get isAway(): boolean {
    return Date.now() < this.#awayUntil;
  }

  /** Undefined while `etag` stands. */
  get<Answer>(path: string, etag?: string): Promise<Answer | undefined> {
    return this.#call(path, "GET", etag ? { "If-None-Match": etag } : {}, undefined, this.#timeoutMs);
  }

  async post<Answer>(path: string, body: object, timeoutMs = this.#timeoutMs): Promise<Answer> {
    return this.#call(path, "POST", { "Content-Type": "application/json" }, toJson(body), timeoutMs);
  }

  async #call(path: string, method: string, headers: object, body: string | undefined, timeoutMs: number) {
    try {
      const response = await this.#fetch(`${this.#url}/api/v1/${path}`, {
        method,
        headers: { Authorization: `Bearer ${this.#key}`, ...headers },
        body,
        redirect: "manual",
        signal: AbortSignal.timeout(Math.ceil(timeoutMs)),
      });
      const answer = response.status === 304 ? undefined : this.#read(response.status, await response.text());
      this.#awayUntil = 0;
      return answer;
    } catch (cause) {
      const error = cause instanceof OndolError ? cause : this.#unreachable(cause);
      // A short `flush` that runs out of time says nothing of the server.
      if (error instanceof Unreachable && timeoutMs >= this.#timeoutMs)
        this.#awayUntil = Date.now() + PRESUMED_AWAY_MS;
      throw error;
    }
  }

  #read(status: number, text: string) {
    const body = parseJson(text);
    if (status === 200 && body && typeof body === "object") return body;
    if (ERROR_TYPES.includes(body?.type) && body.errors?.[0]?.code) throw new ApiError(status, body.errors);
    const error = new Unreachable(
      "not_ondol",
      `The answer from ${this.#url} (HTTP ${status}) is not Ondol's.`,
    );
    throw Object.assign(error, { status });
  }

  #unreachable(cause: unknown): Unreachable {
    return cause instanceof Error && cause.name === "TimeoutError"
      ? new Unreachable("timeout", `Ondol at ${this.#url} did not answer in time.`, null, { cause })
      : new Unreachable("unreachable", `Ondol at ${this.#url} cannot be reached.`, null, { cause });
  }
}

/** Undefined for text that is not JSON. */
export function parseJson(text: string): any {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Refuses what `JSON.stringify` would silently turn into `null` or `{}`. */
function toJson(body: object): string {
  try {
    return JSON.stringify(body, function (key, value) {
      const own = this[key]; // A Buffer's `toJSON` has already made `value` a list of numbers.
      if (own instanceof Uint8Array || own instanceof ArrayBuffer) return base64(new Uint8Array(own));
      const isLost = typeof value === "number" ? !Number.isFinite(value) : isOpaque(value);
      if (isLost)
        throw new TypeError(
          `\`${key}\` is ${typeof value === "number" ? value : `a ${value.constructor.name}`}`,
        );
      return value;
    });
  } catch (cause) {
    throw new OndolError("invalid_value", `This is not JSON data: ${(cause as Error).message}.`, null, {
      cause,
    });
  }
}

function isOpaque(value: unknown): boolean {
  return value instanceof Map || value instanceof Set || value instanceof Promise || value instanceof Blob;
}

/** Without `Buffer`, which not every runtime has. */
function base64(bytes: Uint8Array): string {
  let binary = "";
  for (let at = 0; at < bytes.length; at += 8192) binary += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(binary);
}
