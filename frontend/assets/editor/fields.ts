// Binds controls to an object: `data-field` is the path. Only what the author edits is written, and a field
// that is emptied or set back to `data-usual` leaves the spec, unless it is `data-required`.
import { find } from "../lib/dom";
import { jsonEditor } from "./code";
import { start } from "./page";
import type { Fields } from "./types";

export function bind(root: Element, target: Fields, onChange: () => void, prefix = ""): void {
  for (const element of root.querySelectorAll<HTMLElement>("[data-field]")) {
    const { field = "", usual = "", required } = element.dataset;
    const path = field.split(".");
    element.dataset.attr = prefix + field;
    attach(element, path.reduce<unknown>((node, key) => (node as Fields | undefined)?.[key], target) ?? usual, (value) => {
      const isUnset = required === undefined && (value === false || value === usual || String(value).trim() === "");
      put(target, path, isUnset ? undefined : value);
      onChange();
    });
  }
  if (start.readOnly) lock(root);
}

export function put(target: Fields, [key = "", ...rest]: string[], value: unknown): void {
  if (rest.length) {
    const inner = (target[key] ?? {}) as Fields;
    put(inner, rest, value);
    value = Object.keys(inner).length ? inner : undefined;
  }
  if (value === undefined) delete target[key];
  else target[key] = value;
}

/** Opens whatever hides the field that is nearest to `attr`, and focuses it. */
export function goToField(attr: string): void {
  const element = fieldFor(attr);
  if (!element) return;
  document.getElementById(element.closest("[role=tabpanel]")?.getAttribute("aria-labelledby") ?? "")?.click();
  element.closest("details")?.setAttribute("open", "");
  (element.querySelector<HTMLElement>("summary, select, textarea, .cm-content") ?? element).focus();
}

export function markInvalid(attr: string | null | undefined): void {
  for (const element of document.querySelectorAll(".invalid")) element.classList.remove("invalid");
  if (attr) fieldFor(attr)?.classList.add("invalid");
}

function fieldFor(attr: string): HTMLElement | null {
  const named = (test: string, value: string) => document.querySelector<HTMLElement>(`[data-attr${test}"${CSS.escape(value)}"]`);
  const found = named("=", attr) ?? named("^=", `${attr}.`);
  return found ?? (attr.includes(".") ? fieldFor(attr.slice(0, attr.lastIndexOf("."))) : null);
}

function attach(element: HTMLElement, value: unknown, set: (value: string | boolean) => void): void {
  if (element.matches(".code")) {
    const { label = "" } = element.dataset;
    const example = element.dataset.example && `e.g. ${element.dataset.example}`;
    const text = value === "null" ? "" : String(value);
    jsonEditor(element, { text, label, example, readOnly: start.readOnly, onChange: (view) => set(view.state.doc.toString()) });
  } else if (element.matches("[data-picker]")) {
    attachPicker(element, String(value), set);
  } else if (element instanceof HTMLInputElement && element.type === "checkbox") {
    element.checked = value === true;
    element.oninput = () => set(element.checked);
  } else {
    const control = element as HTMLInputElement;
    control.value = value === "null" && control.inputMode ? "" : String(value);
    control.oninput = () => set(control.value);
  }
}

/** A list to choose from, whose last entry opens a field for anything else. */
function attachPicker(element: HTMLElement, value: string, set: (value: string) => void): void {
  const select = find<HTMLSelectElement>("select", element);
  const input = find<HTMLInputElement>("input", element);
  input.value = value;
  showPicked(element);
  input.oninput = () => set(input.value.trim());
  select.oninput = () => {
    input.hidden = select.value !== "other";
    if (input.hidden) set((input.value = select.value));
  };
}

export function showPicked(picker: Element): void {
  const select = find<HTMLSelectElement>("select", picker);
  const input = find<HTMLInputElement>("input", picker);
  select.value = input.value;
  input.hidden = select.selectedIndex >= 0;
  if (!input.hidden) select.value = "other";
}

function lock(root: Element): void {
  for (const control of root.querySelectorAll<HTMLInputElement>("input, select, textarea")) {
    if (control.matches("select, [type=checkbox]")) control.disabled = true;
    else control.readOnly = true;
  }
}
