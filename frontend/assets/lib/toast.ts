import { find } from "./dom";

const LIFETIME_MS = 6000;

export function toast(message: string, tone: "success" | "info" | "warning" | "error" = "success"): void {
  const element = find(".toast", document.importNode(find<HTMLTemplateElement>("#toast").content, true));
  element.classList.add(tone);
  find("span", element).textContent = message;
  find(".toasts").append(element);
  expire(element);
}

/** Good news goes by itself. Warnings and errors stay until they are dismissed. */
export function expire(element: Element): void {
  if (element.matches(".warning, .error")) return;
  setTimeout(() => (element.matches(":hover, :focus-within") ? expire(element) : element.remove()), LIFETIME_MS);
}
