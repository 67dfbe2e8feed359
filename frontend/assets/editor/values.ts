// A variable's value, typed without quotes. It is kept as JSON text, and parsed only to see what it is.
import { find } from "../lib/dom";

function kindOf(text: string): string | null {
  try {
    const value = JSON.parse(text);
    if (value === null) return "null";
    return Array.isArray(value) ? "a list" : { string: "text", number: "a number", boolean: "true or false" }[typeof value as string] ?? "an object";
  } catch {
    return null;
  }
}

export function asTyped(json: string | undefined, type: unknown): string {
  if (json === undefined || kindOf(json) !== "text") return json ?? "";
  const text: string = JSON.parse(json);
  return type === "string" || kindOf(text) === null ? text : json;
}

export function asJson(typed: string, type: unknown): string {
  const isText = type === "string" || ((type ?? "any") === "any" && kindOf(typed) === null);
  return isText ? JSON.stringify(typed) : typed;
}

/** Says how a value of no fixed type is taken, where that might surprise. */
export function explainValue(field: Element, type: unknown): void {
  const typed = find<HTMLTextAreaElement>("textarea", field).value;
  const kind = kindOf(typed);
  const broken = /^\s*[[{]/.test(typed) ? "Taken as text, since it is not valid JSON." : "";
  find(".help", field).textContent = (type ?? "any") !== "any" ? "" : kind ? `Taken as ${kind}.` : broken;
}
