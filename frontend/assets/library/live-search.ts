// Searches as you type: fetches the page that the form would open, and takes its `data-found` parts.
import { on } from "../lib/dom";
import { send } from "../lib/http";
import { toast } from "../lib/toast";

const PAUSE_MS = 150;
let timer = 0;
let running = new AbortController();

async function search(form: HTMLFormElement, signal: AbortSignal): Promise<void> {
  const fields = [...new FormData(form)].map(([name, value]) => [name, String(value)]).filter(([, value]) => value);
  const url = new URL(location.pathname, location.href);
  url.search = new URLSearchParams(fields).toString();
  const found = new DOMParser().parseFromString(await (await send(url.href, undefined, signal)).text(), "text/html");
  for (const part of document.querySelectorAll("[data-found]")) {
    part.replaceChildren(...(found.getElementById(part.id)?.childNodes ?? []));
  }
  history.replaceState(null, "", url);
}

on("input", "form[data-live-search]", (form) => {
  clearTimeout(timer);
  running.abort();
  const { signal } = (running = new AbortController());
  const report = (error: Error) => signal.aborted || toast(error.message, "error");
  timer = setTimeout(() => search(form as HTMLFormElement, signal).catch(report), PAUSE_MS);
});
