import { jsonEditor } from "../editor/code";
import { bind } from "../editor/fields";
import { Latest } from "../editor/latest";
import { showFailure } from "../editor/notices";
import { showHtml, start } from "../editor/page";
import { keysUnder } from "../editor/storage";
import type { Fields } from "../editor/types";
import { find } from "../lib/dom";
import { sendJson } from "../lib/http";
import { values, watchInputs } from "../playground/inputs";
import { offerTrials } from "../playground/trials";

/** Values that do not render get `notes` alone. */
type Preview = { notes: string } & Partial<Record<"prompt" | "path" | "request" | "curl" | "python", string>>;

const shownFor = start.content as Fields;
const trial = () => ({ version: start.number, values: values() });
const failure = find("#preview-failure");

function show({ notes, prompt = "", path = "", request = "", curl = "", python = "" }: Preview): void {
  failure.hidden = true;
  showHtml(find("#notes"), notes);
  find("#preview").classList.toggle("unrendered", !request);
  find("#no-preview").textContent = "The prompt shows here once it renders.";
  showHtml(find("#prompt"), prompt);
  find("#path").textContent = path;
  find("#request [data-copy]").dataset.copy = request;
  jsonEditor(find("#request .code"), { text: request, label: "The request's body", readOnly: true });
  find("#curl pre").textContent = curl;
  find("#python pre").textContent = python;
}

const preview = new Latest<Preview>(
  () => sendJson("preview/", { ...trial(), ...shownFor }),
  show,
  (error) => showFailure(failure, error),
);
bind(find("#preview"), shownFor, () => preview.request());
await watchInputs(() => preview.request());
preview.request(0);
if (document.querySelector("#run")) offerTrials(trial);
find("#has-draft").hidden = !(await keysUnder(`${start.key}draft/`)).length;
document.body.dataset.loaded = "true";
