import { find } from "../lib/dom";
import { HttpError } from "../lib/http";

type Name = "saved" | "undo" | "restored" | "elsewhere" | "teammate" | "trouble" | "unkept";

export const notice = (name: Name) => find(`[data-notice=${name}]`);

export function tell(name: Name, text?: string): HTMLElement {
  const element = notice(name);
  if (text) find("[data-text]", element).textContent = text;
  element.hidden = false;
  return element;
}

export function hide(...names: Name[]): void {
  for (const name of names) notice(name).hidden = true;
}

/** Says why a call failed, and that nothing is lost. An ended sign-in also gets its link. */
export function showFailure(element: HTMLElement, error: unknown, comfort = "Your work is still here."): void {
  if (!(error instanceof HttpError)) throw error;
  const isSignedOut = error.status === 401;
  const reason = isSignedOut ? "You are signed out." : error.message.replaceAll("`", "");
  find("[data-text]", element).textContent = `${reason} ${comfort}`;
  find("a", element).hidden = !isSignedOut;
  element.hidden = false;
}
