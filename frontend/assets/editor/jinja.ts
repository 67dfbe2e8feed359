// Jinja's tokens, for colour only. Reading line by line keeps a keystroke cheap among thousands of tags,
// which a full grammar does not.
import { StreamLanguage, type StringStream } from "@codemirror/language";

const KEYWORD = /^(?:and|or|not|in|is|if|else|recursive|with|without|context|ignore|missing)\b/;
const NAME = /^[\p{L}_][\p{L}\p{N}_]*/u;

interface State {
  inside: "text" | "raw" | "comment" | "tag";
  /** Whether the next name is that of a statement or a filter. */
  atKeyword: boolean;
  openBraces: number;
}

function inText(stream: StringStream, state: State): string | null {
  if (stream.match(/^\{%[-+]?\s*raw\s*[-+]?%\}/)) return (state.inside = "raw"), "keyword";
  if (stream.match("{#")) return (state.inside = "comment"), "comment";
  if (stream.match(/^\{[{%][-+]?/)) {
    Object.assign(state, { inside: "tag", atKeyword: stream.current().includes("%"), openBraces: 0 });
    return "brace";
  }
  return skipToBrace(stream);
}

function inRaw(stream: StringStream, state: State): string | null {
  if (stream.match(/^\{%[-+]?\s*endraw\s*[-+]?%\}/)) return (state.inside = "text"), "keyword";
  return skipToBrace(stream);
}

function inComment(stream: StringStream, state: State): string {
  if (stream.skipTo("#}") && stream.match("#}")) state.inside = "text";
  else stream.skipToEnd();
  return "comment";
}

function inTag(stream: StringStream, state: State): string | null {
  if (stream.eatSpace()) return null;
  const { atKeyword } = state;
  state.atKeyword = false;
  if (stream.match(state.openBraces ? /^[-+]?%\}/ : /^[-+]?[%}]\}/)) return (state.inside = "text"), "brace";
  if (stream.match(/^(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\d[\d_.]*|(?:true|false|none)\b)/i)) return "literal";
  if (stream.match(KEYWORD)) return "keyword";
  if (stream.match(NAME)) return atKeyword ? "keyword" : "variableName";
  const symbol = stream.next();
  state.atKeyword = symbol === "|";
  if (symbol === "{") state.openBraces++;
  if (symbol === "}" && state.openBraces) state.openBraces--;
  return null;
}

function skipToBrace(stream: StringStream): null {
  stream.next();
  if (!stream.skipTo("{")) stream.skipToEnd();
  return null;
}

const readers = { text: inText, raw: inRaw, comment: inComment, tag: inTag };

export const jinja = StreamLanguage.define<State>({
  name: "jinja",
  startState: () => ({ inside: "text", atKeyword: false, openBraces: 0 }),
  token: (stream, state) => readers[state.inside](stream, state),
});
