// What is tried: the version that the address names, else the editor's draft, else the newest version.
import { keptDraft } from "../editor/draft";
import { start } from "../editor/page";
import { find } from "../lib/dom";

export type Subject = { version: number } | { draft: unknown };

export async function chooseSubject(): Promise<Subject | undefined> {
  const query = new URLSearchParams(location.search);
  const kept = await keptDraft(query.get("draft") ?? "");
  find("#own-draft").hidden = !kept;
  if (!kept || query.has("version")) return start.number ? { version: start.number } : undefined;
  find("#subject").textContent = "Your draft";
  for (const element of document.querySelectorAll("[data-saved-only]")) element.remove();
  return { draft: JSON.parse(kept.json) };
}
