import { find, on } from "../lib/dom";
import { sendJson } from "../lib/http";
import { notice, showFailure } from "./notices";
import { showHtml, WAITING } from "./page";
import type { Form } from "./types";

type PartialSave = { url: string; body: object };

/** The draft with each variable declared as its author chose. */
function answered(draft: Form, answers: HTMLSelectElement[]): Form {
  const variables = new Map(draft.variables);
  for (const { dataset, value } of answers) {
    const name = dataset.variable ?? "";
    if (value !== "request") variables.set(name, { ...variables.get(name), changes: value });
  }
  return { ...draft, variables: [...variables] };
}

/** Fixes cost far more to find than findings, so they are asked for only when the author wants to see them. */
export function offerFixes(read: () => Form, accept: (fixed: Form) => void): void {
  const dialog = find<HTMLDialogElement>("#fixes");
  const body = find("[data-body]", dialog);
  let contents: Form[] = [];
  let saves: PartialSave[][] = [];
  let asking = new AbortController();

  on("click", "[data-fixes]", async () => {
    asking.abort();
    const { signal } = (asking = new AbortController());
    showHtml(body, WAITING);
    dialog.showModal();
    try {
      const answer = await sendJson<{ html: string; contents: Form[]; saves: PartialSave[][] }>("fixes/", { content: read() }, signal);
      ({ contents, saves } = answer);
      showHtml(body, answer.html);
      body.querySelector<HTMLElement>(".primary[data-accept-fix]")?.focus({ preventScroll: true });
    } catch (error) {
      if (signal.aborted) return;
      dialog.close();
      showFailure(notice("trouble"), error);
    }
  });

  on("change", "#fixes [data-variable]", () => {
    const answers = [...body.querySelectorAll<HTMLSelectElement>("[data-variable]")];
    find<HTMLButtonElement>("[data-declare]", body).disabled = answers.every(({ value }) => value === "request");
  });

  on("click", "[data-accept-fix]", async (button) => {
    const chosen = Number(button.dataset.acceptFix);
    const answers = [...body.querySelectorAll<HTMLSelectElement>(`#fix-${chosen} [data-variable]`)];
    const fixed = answers.length ? answered(read(), answers) : contents[chosen];
    dialog.close();
    try {
      for (const { url, body } of saves[chosen] ?? []) await sendJson(url, body);
      if (fixed) accept(fixed);
    } catch (error) {
      showFailure(notice("trouble"), error);
    }
  });
}
