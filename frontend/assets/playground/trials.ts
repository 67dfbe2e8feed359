// The calls that reach a provider: a streamed run, and the probe.
import { showFailure } from "../editor/notices";
import { find, on } from "../lib/dom";
import { finalHtml, send, sendJson } from "../lib/http";

const result = find("#result");
const reply = find("#reply");
const outcome = find("#outcome");
const failure = find("#failure");

async function run(body: unknown, signal: AbortSignal): Promise<string> {
  const show = ({ text }: { text: string }) => reply.append(reply.hasChildNodes() ? text : text.trimStart());
  return finalHtml(await send("run/", body, signal), show, "The reply broke off.");
}

async function probe(body: unknown, signal: AbortSignal): Promise<string> {
  return (await sendJson<{ html: string }>("probe/", body, signal)).html;
}

export function offerTrials(body: () => object): void {
  const stop = find("#stop");
  const connection = find<HTMLSelectElement>("#connection");

  async function attempt(button: HTMLElement, title: string, call: typeof run): Promise<void> {
    if (!stop.hidden) return;
    const stopping = new AbortController();
    stop.onclick = () => (stopping.abort(), button.focus());
    stop.hidden = result.hidden = false;
    failure.hidden = true;
    button.ariaBusy = "true";
    find("h2", result).textContent = title;
    reply.replaceChildren();
    outcome.innerHTML = '<p class="muted"><span class="spinner"></span> Waiting for the model…</p>';
    result.scrollIntoView({ block: "nearest" });
    try {
      outcome.innerHTML = await call({ ...body(), connection: connection.value }, stopping.signal);
    } catch (error) {
      outcome.textContent = stopping.signal.aborted ? "Stopped." : "";
      result.hidden = !reply.textContent && !stopping.signal.aborted;
      if (!stopping.signal.aborted) showFailure(failure, error, "");
    } finally {
      stop.hidden = true;
      button.ariaBusy = null;
    }
  }

  const form = find<HTMLFormElement>("#inputs");
  form.onsubmit = (event) => (event.preventDefault(), attempt(find("#run"), "Reply", run));
  form.onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit());
  on("click", "#probe", (button) => attempt(button, "Probe", probe));
}
