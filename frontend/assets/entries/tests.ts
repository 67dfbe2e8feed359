// A test run's pages: the estimate follows the form, and the progress follows the run.
import { Latest } from "../editor/latest";
import { find } from "../lib/dom";
import { HttpError, send } from "../lib/http";

const PAUSE_MS = 1000;

function followForm(form: HTMLFormElement): void {
  const place = find("#estimate");
  const estimate = new Latest<string>(
    async () => (await send(form.dataset.estimate ?? "", Object.fromEntries(new FormData(form)))).text(),
    (html) => (place.innerHTML = html),
    (error) => (place.textContent = error instanceof Error ? error.message : ""),
  );
  form.addEventListener("input", () => estimate.request());
}

async function followRun(place: HTMLElement): Promise<void> {
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  try {
    const response = await send(place.dataset.progress ?? "");
    if (response.status === 204) return location.reload();
    place.innerHTML = await response.text();
  } catch (error) {
    if (error instanceof HttpError && [401, 403, 404].includes(error.status)) return location.reload();
  }
  return followRun(place);
}

const form = document.querySelector<HTMLFormElement>("form[data-estimate]");
if (form) followForm(form);
const progress = document.querySelector<HTMLElement>("[data-progress]");
if (progress) void followRun(progress);
