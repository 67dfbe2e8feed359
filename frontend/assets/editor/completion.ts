import { autocompletion, type Completion, type CompletionContext, type CompletionResult } from "@codemirror/autocomplete";
import { jinjaCompletionSource } from "@codemirror/lang-jinja";
import type { Extension } from "@codemirror/state";
import { start } from "./page";

const OPEN_TAG = /\{[{%](?:(?![}%]\}).)*$/;
const INCLUDE = /\binclude\s+(["']?)([\w.-]*)$/;
const NAME = /(?<![.|\p{L}\p{N}_]|\|\s)[\p{L}_][\p{L}\p{N}_]*$|(?<=\{\{-?\s*)$/u;

let variables: string[] = [];

export function offerVariables(names: string[]): void {
  variables = names;
}

/** Completes a name, and closes the tag unless the author has. */
function option(label: string, detail: string, text: string): Completion {
  return { label, detail, apply: text, boost: 10 };
}

function ownNames(context: CompletionContext): CompletionResult | null {
  const tag = context.matchBefore(OPEN_TAG)?.text;
  if (!tag) return null;
  const rest = context.state.sliceDoc(context.pos, Math.min(context.pos + 200, context.state.doc.lineAt(context.pos).to));
  const isClosed = /^[^{]*[}%]\}/.test(rest);

  const [, quote, partial] = INCLUDE.exec(tag) ?? [];
  if (partial !== undefined) {
    const end = (/^["']/.test(rest) ? "" : quote || '"') + (isClosed ? "" : " %}");
    const options = start.partials.map((name) => option(name, "partial", (quote ? "" : '"') + name + end));
    return { from: context.pos - partial.length, options };
  }

  const typed = NAME.exec(tag)?.[0];
  if (typed === undefined || /^\{%-?\s*\w*$/.test(tag)) return null;
  const isBare = /^\{\{-?\s*[\p{L}\p{N}_]*$/u.test(tag) && !isClosed;
  const space = isBare && !/\s/.test(tag) ? " " : "";
  const options = variables.map((name) => option(name, "variable", isBare ? `${space}${name} }}` : name));
  return { from: context.pos - typed.length, options };
}

const jinjaWords = jinjaCompletionSource();

/** Jinja's own tags and filters, but not its many globals, which would bury the author's variables. */
function tagsAndFilters(context: CompletionContext): CompletionResult | null {
  return context.matchBefore(/(\{%-?|\|)\s*\w+$/) ? jinjaWords(context) : null;
}

export const completion: Extension = autocompletion({ override: [ownNames, tagsAndFilters], icons: false });
