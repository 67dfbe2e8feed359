import { find } from "../lib/dom";
import type { Start } from "./types";

export const start: Start<unknown> = JSON.parse(find("#start").textContent ?? "");

export function clone<T extends HTMLElement = HTMLElement>(selector: string): T {
  return document.importNode(find<HTMLTemplateElement>(selector).content, true).firstElementChild as T;
}

const shown = new WeakMap<Element, string>();

/** Shows a fragment from the server. The same one again is left alone, and so are its focus and selection. */
export function showHtml(element: Element, html: string): void {
  if (shown.get(element) === html) return;
  shown.set(element, html);
  element.innerHTML = html;
}

export const WAITING = '<p class="muted"><span class="spinner"></span> One moment…</p>';
