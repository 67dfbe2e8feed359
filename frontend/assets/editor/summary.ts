import { find } from "../lib/dom";
import { showHtml } from "./page";

/** Without `html` the draft does not compile, and the last figures stay, dimmed. */
export function showSummary(html: string | undefined): void {
  const summary = find("#summary");
  summary.classList.toggle("outdated", !html);
  if (!html && !summary.querySelector(".bar")) showHtml(summary, '<p class="muted">The tokens are counted once the mistake is corrected.</p>');
  if (!html) return;
  showHtml(summary, html);
  const bar = find(".bar", summary);
  const minimum = Number(bar.dataset.minimum);
  const scale = Math.max(Number(bar.dataset.total), minimum * 1.1, 1);
  bar.style.setProperty("--minimum", `${(100 * minimum) / scale}%`);
  for (const share of bar.querySelectorAll<HTMLElement>("[data-tokens]")) {
    share.style.width = `${(100 * Number(share.dataset.tokens)) / scale}%`;
  }
}
