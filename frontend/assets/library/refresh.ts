// Keeps a part of the page up to date. When its `data-refresh` changes, so has the rest, and the page reloads.
import { send } from "../lib/http";

const EVERY_MS = 5000;

async function refresh(part: HTMLElement): Promise<void> {
  const isInUse = part.contains(document.activeElement) || !getSelection()?.isCollapsed;
  if (!document.hidden && !isInUse && !document.querySelector("dialog[open], [aria-busy=true]")) {
    const html = await send(location.href).then(
      (response) => response.text(),
      () => "",
    );
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById(part.id);
    if (fresh && fresh.dataset.refresh !== part.dataset.refresh) return location.assign(location.pathname);
    if (fresh) part.replaceChildren(...fresh.childNodes);
  }
  setTimeout(refresh, EVERY_MS, part);
}

for (const part of document.querySelectorAll<HTMLElement>("[data-refresh]")) setTimeout(refresh, EVERY_MS, part);
