import { find } from "../lib/dom";
import { showChosen } from "../lib/files";
import { finalHtml, send } from "../lib/http";

const BROKE_OFF = "The import broke off. What came in is kept: run it again for the rest.";

const form = find<HTMLFormElement>("#import");
const button = find("button", form);
const picker = find<HTMLInputElement>("#files");
const pasted = find<HTMLTextAreaElement>("#pasted");
const name = find<HTMLInputElement>("#name");
const progress = find<HTMLProgressElement>("#progress");
const step = find("#step");
const failure = find("#failure");
const report = find("#report");

/** `text` is null where the file is not UTF-8, which the report then says. */
async function read(file: File): Promise<{ name: string; text: string | null }> {
  const bytes = await file.arrayBuffer();
  try {
    return { name: file.name, text: new TextDecoder("utf-8", { fatal: true }).decode(bytes) };
  } catch {
    return { name: file.name, text: null };
  }
}

async function body(): Promise<object> {
  const chosen = [...(picker.files ?? [])];
  const most = Number(form.dataset.mostBytes);
  if (chosen.reduce((sum, file) => sum + file.size, 0) > most) {
    throw new Error(`An import is at most ${most / 2 ** 20} MB. Send it in parts.`);
  }
  const files = await Promise.all(chosen.map(read));
  if (pasted.value.trim()) files.push({ name: `${name.value.trim()}.txt`, text: pasted.value });
  if (!files.length) throw new Error("Choose files, or paste a request.");
  const settings = document.querySelector<HTMLInputElement>("#settings")?.checked ?? false;
  const waive = document.querySelector<HTMLInputElement>("#waive")?.value.trim();
  const [model, role, braces] = ["#model", "#role", "#braces"].map((id) => find<HTMLSelectElement>(id).value);
  return { files, settings, waive, model, role, braces, stream: true };
}

function showStep({ done, total, name }: { done: number; total: number; name: string }): void {
  progress.value = done / total;
  step.textContent = `${done + 1} of ${total}: ${name}`;
}

pasted.oninput = () => (name.required = pasted.value.trim() !== "");
showChosen(picker, find("#chosen"));
form.onsubmit = async (event) => {
  event.preventDefault();
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  failure.hidden = report.hidden = true;
  progress.hidden = false;
  progress.removeAttribute("value");
  try {
    report.innerHTML = await finalHtml(await send(form.dataset.url!, await body()), showStep, BROKE_OFF);
    report.hidden = false;
    report.focus();
  } catch (error) {
    failure.textContent = (error as Error).message;
    failure.hidden = false;
  } finally {
    button.ariaBusy = null;
    progress.hidden = true;
    step.textContent = "";
  }
};
