import { find, on } from "../lib/dom";
import { showChosen } from "../lib/files";
import { finalHtml, send, sendJson } from "../lib/http";

const BROKE_OFF = "The audit broke off. Try again.";

const form = find<HTMLFormElement>("#audit");
const picker = find<HTMLInputElement>("#logs");
const progress = find<HTMLProgressElement>("#log-progress");
const step = find("#log-step");
const report = find("#log-report");

/** The call on one line, then the files as they are. The server streams them on, and keeps none. */
function body(): Blob {
  const files = [...(picker.files ?? [])];
  if (!files.length) throw new Error("Choose a log first.");
  if (files.reduce((sum, file) => sum + file.size, 0) > Number(form.dataset.mostBytes)) {
    throw new Error(form.dataset.tooLarge);
  }
  const call = {
    files: files.map(({ name, size }) => ({ name, size })),
    model: find<HTMLSelectElement>("#log-model").value || null,
    calls_per_hour: Number(find<HTMLInputElement>("#log-rate").value) || null,
    cases: find<HTMLInputElement>("#log-cases").checked,
  };
  return new Blob([`${JSON.stringify(call)}\n`, ...files]);
}

function showStep({ done }: { done: number }): void {
  progress.value = done;
  const text = done < 0.45 ? "Finding the templates" : done < 0.9 ? "Measuring the variables" : "Replaying the traffic";
  if (step.textContent !== text) step.textContent = text;
}

/** Shows that the form is busy, and why it failed if it does. */
async function submit(sent: HTMLElement, work: () => Promise<void>): Promise<void> {
  const [button, failure] = [find("button", sent), find("[role=alert]", sent)];
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  failure.hidden = true;
  try {
    await work();
  } catch (error) {
    failure.textContent = (error as Error).message.replaceAll("`", "");
    failure.hidden = false;
  } finally {
    button.ariaBusy = null;
  }
}

async function audit(): Promise<void> {
  const upload = body();
  report.hidden = true;
  progress.hidden = false;
  progress.removeAttribute("value");
  step.textContent = "Uploading";
  try {
    report.innerHTML = await finalHtml(await send(form.dataset.url!, upload), showStep, BROKE_OFF);
    report.hidden = false;
    report.focus({ preventScroll: true });
    report.scrollIntoView({ block: "start" });
  } finally {
    progress.hidden = true;
    step.textContent = "";
  }
}

async function save(group: HTMLElement): Promise<void> {
  const query = new URLSearchParams({ name: find<HTMLInputElement>("input", group).value.trim() });
  const saved = await sendJson<{ html: string }>(`${group.dataset.url}?${query}`, new Blob([group.dataset.found!]));
  group.innerHTML = saved.html;
  find("[role=status]", group).focus();
}

showChosen(picker, find("#logs-chosen"));
on("submit", "#audit, form[data-found]", (sent, event) => {
  event.preventDefault();
  void submit(sent, sent === form ? audit : () => save(sent));
});
