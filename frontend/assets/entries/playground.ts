import { jsonEditor } from "../editor/code";
import { bind } from "../editor/fields";
import { Latest } from "../editor/latest";
import { showFailure } from "../editor/notices";
import { showHtml } from "../editor/page";
import { find, on } from "../lib/dom";
import { sendJson } from "../lib/http";
import { offerCases } from "../playground/cases";
import { values, watchInputs } from "../playground/inputs";
import { chooseSubject, type Subject } from "../playground/subject";
import { offerTrials } from "../playground/trials";

const SNIPPETS = ["curl", "python", "framework", "typescript"] as const;

/** Values that do not render get `notes` alone. */
type Preview = { notes: string } & Partial<Record<"prompt" | "path" | "request" | (typeof SNIPPETS)[number], string>>;

const failure = find("#preview-failure");

function show({ notes, prompt = "", path = "", request = "", ...code }: Preview): void {
  failure.hidden = true;
  showHtml(find("#notes"), notes);
  find("#preview").classList.toggle("unrendered", !request);
  find("#no-preview").textContent = "The prompt shows here once it renders.";
  showHtml(find("#prompt"), prompt);
  find("#path").textContent = path;
  find("#request [data-copy]").dataset.copy = request;
  jsonEditor(find("#request .code"), { text: request, label: "The request's body", readOnly: true });
  for (const id of SNIPPETS) find(`#${id} pre`).textContent = code[id] ?? "";
}

async function open(subject: Subject): Promise<void> {
  const { html, model } = await sendJson<{ html: string; model: string }>("inputs/", subject);
  const tools = () => document.querySelector<HTMLTextAreaElement>("#tools")?.value;
  const trial = () => ({ ...subject, values: values(), tools: tools() });
  const shownFor = { model };
  const preview = new Latest<Preview>(
    () => sendJson("preview/", { ...trial(), model: shownFor.model === model ? null : shownFor.model }),
    show,
    (error) => showFailure(failure, error),
  );
  showHtml(find("#fields"), html);
  bind(find("#preview"), shownFor, () => preview.request());
  on("input", "#tools", () => preview.request());
  if (html) await watchInputs(() => preview.request());
  preview.request(0);
  offerCases(subject);
  if (document.querySelector("#run")) offerTrials(trial);
}

const subject = await chooseSubject();
find(subject ? ".playground" : "#nothing").hidden = false;
if (subject) await open(subject).catch((error) => showFailure(failure, error, "Reload the page to try again."));
document.body.dataset.loaded = "true";
