// Written by write_schema.py from the OpenAPI schema. Do not edit.

export type RenderCall = {
  /** The previous turn's `render_id`. The conversation stays on its version and model. */
  continues?: string | null;
  /** From a client that has chosen a canary's side. 0 is the canary's. */
  draw?: number | null;
  /** `production`, unless a `version` is given. */
  label?: string | null;
  /** Render for this `dialect:id` in place of the spec's. */
  model?: string | null;
  /** The path of the URL that `request` goes to, which shows its dialect. */
  path?: string | null;
  /** Add `system` and `messages`, to hand to a framework. */
  plain?: boolean;
  /** A body that a framework built around this render's text. It comes back marked. */
  request?: Record<string, unknown> | null;
  /** Such as a user's id. It keeps its renders on one side of a canary, and is not stored. */
  sticky_key?: string | number | null;
  /** This call's functions: names of the version's, and definitions of your own. */
  tools?: Array<string | Record<string, unknown>> | null;
  variables?: Record<string, unknown>;
  version?: number | null;
};

export type RenderAnswer = {
  cache: CacheFacts;
  /** The spec's `config`. */
  config: Record<string, unknown>;
  /** With `plain`: the other turns. */
  messages?: Array<Record<string, unknown>>;
  model: string;
  /** What the template put after the history, to append to it. */
  new_turns: Array<Record<string, unknown>>;
  path: string;
  /** With `plain`: the texts that show a body to be this render's. */
  prefix_text?: Array<string>;
  /** Send it with the call's usage. */
  render_id: string;
  /** The provider's HTTP body, ready to send to `path`. */
  request: Record<string, unknown>;
  /** With `plain`: the system text. */
  system?: string;
  template: string;
  version: number;
  warnings: Array<RenderWarning>;
};

export type PrerenderCall = {
  /** Chooses a canary's side, else the stable one. */
  draw?: number | null;
  label?: string | null;
  model?: string | null;
  /** What to put in place of these variables' holes. */
  texts: Record<string, string>;
  version?: number | null;
};

export type PrerenderAnswer = {
  /** The label's other side. A POST leaves it out. */
  canary?: CanaryPrerender | null;
  /** The same for all prerenders of one state of one version. */
  etag: string;
  /** Null where only the server can render. */
  prerender: Prerender | null;
};

export type UsageBatch = {
  events: Array<{
    /** The call's start. By default, the render's time. */
    at?: string | null;
    /** Makes a repeat harmless. */
    id?: string | null;
    label?: string | null;
    latency_ms?: number | null;
    model?: string | null;
    /** A location of Vertex AI, or OpenAI's `us` or `eu`. By default, the connection's. */
    region?: string | null;
    render_id?: string | null;
    /** As the response names it. */
    served_model?: string | null;
    template?: string | null;
    /** The service tier, such as `flex`. */
    tier?: string | null;
    /** It went out as a framework built it, since Ondol was away. */
    unmarked?: boolean | null;
    /** A usage object, a whole response, a batch's result line or a stream's events. */
    usage: unknown;
    version?: number | null;
  }>;
  /** Renders that a client made by itself. Unlike events, they count again if sent again. */
  renders?: Array<LocalRenders>;
};

export type UsageReceipt = {
  accepted: number;
  duplicates: number;
  rejected: Array<RejectedEvent>;
};

export type Error = {
  /** The path of the field at fault. */
  attr: string | null;
  /** For programs. */
  code: string;
  /** For people. */
  detail: string;
  /** `message` (from 0), `line` and `column`. */
  position?: Record<string, unknown>;
};

export type CacheFacts = {
  /** The markers in the request. */
  breakpoints: number;
  /** The first breakpoint's. */
  fingerprint: string | null;
  /** An estimate, up to the first breakpoint. */
  prefix_tokens: number;
  /** The first breakpoint's. */
  ttl: string | null;
};

export type RenderWarning = {
  code: string;
  message: string;
};

export type Prerender = {
  /** The answer to a `plain` render, with holes in its strings. */
  answer: Record<string, unknown>;
  /** The variables of each block that has no fixed text. */
  bare_blocks: Array<Array<string>>;
  blank_cases: Array<BlankCase>;
  constants: Array<string>;
  /** A hole is a variable's name between two of these. */
  marker: string;
  /** Of all the texts together. With more, render on the server. */
  max_characters: number;
  /** The request to send while its cache lives. */
  naming_a_cache: ExpiringRequest | null;
  variables: Array<PrerenderVariable>;
};

export type CanaryPrerender = {
  prerender: Prerender | null;
  split: Split;
};

export type LocalRenders = {
  at: string;
  count: number;
  template: string;
  version: number;
};

export type RejectedEvent = {
  code: string;
  detail: string;
  index: number;
};

export type PrerenderVariable = {
  default_text: string;
  name: string;
  required: boolean;
  /** When its text calls for a prerender of its own. */
  shapes_request: "always" | "if_blank" | "never";
  type: "any" | "string" | "number" | "integer" | "boolean" | "array" | "object";
};

export type ExpiringRequest = {
  /** Unix time. */
  expires_at: number;
  request: Record<string, unknown>;
};

export type BlankCase = {
  /** Those of `bare_blocks` that are blank. */
  blocks: Array<number>;
  prerender?: Prerender | null;
  refusal?: BlankRefusal | null;
};

export type Split = {
  /** A render whose draw is below this takes the canary. */
  canary_draws: number;
  /** The placeholder that holds the first question. */
  history: string | null;
  /** The variables that last through a conversation. */
  lasting: Array<string>;
  /** The variables that make up a question. */
  question: Record<string, Array<[string, string]>>;
  seed: number;
};

export type BlankRefusal = {
  code: string;
  detail: string;
};
