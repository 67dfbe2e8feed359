import { find, on } from "../lib/dom";
import { toast } from "../lib/toast";

// `data-copy` holds the text. Left empty, it means the <pre> beside the button.
on("click", "[data-copy]", async (button) => {
  const source = button.dataset.copy ? null : find("pre", button.parentElement ?? document);
  try {
    await navigator.clipboard.writeText(button.dataset.copy || (source?.textContent ?? ""));
  } catch {
    // Browsers have no clipboard for pages served by plain HTTP.
    if (!source) return void prompt("Copy this:", button.dataset.copy);
    getSelection()?.selectAllChildren(source);
    return toast("The text is selected. Press Ctrl+C or ⌘C to copy it.", "info");
  }
  button.dataset.copied = "";
  setTimeout(() => delete button.dataset.copied, 1500);
  toast("Copied.");
});
