// From the playground to the template's tests.
import { find, on } from "../lib/dom";
import { sendJson } from "../lib/http";
import { toast } from "../lib/toast";
import { values } from "./inputs";
import type { Subject } from "./subject";

export function offerCases(subject: Subject): void {
  on("click", "#save-case", async (button) => {
    try {
      toast((await sendJson<{ message: string }>(button.dataset.url ?? "", { values: values() })).message);
    } catch (error) {
      toast(error instanceof Error ? error.message : "The case was not saved.", "error");
    }
  });

  on("click", "#run-cases", () => {
    const form = find<HTMLFormElement>("#to-test-run");
    if ("version" in subject) return location.assign(`${form.action}?new=${subject.version}`);
    find<HTMLInputElement>("[name=drafts]", form).value = JSON.stringify({ edited: subject.draft });
    form.submit();
  });
}
