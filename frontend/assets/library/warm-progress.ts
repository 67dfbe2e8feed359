// Follows a warm that a worker has yet to finish. The server's answer carries `data-poll` until it has.
import { on } from "../lib/dom";
import { HttpError, send } from "../lib/http";

const FIRST_PAUSE_MS = 300;
const LONGEST_PAUSE_MS = 5000;

async function follow(place: Element | null, pause = FIRST_PAUSE_MS): Promise<void> {
  const line = place?.querySelector<HTMLElement>("[data-poll]");
  if (!line?.dataset.poll) return;
  await new Promise((resolve) => setTimeout(resolve, pause));
  try {
    const fresh = document.createRange().createContextualFragment(await (await send(line.dataset.poll)).text());
    const words = fresh.textContent.trim();
    // A screen reader would read out the same words again.
    if (words && words !== line.textContent.trim()) line.replaceWith(fresh);
  } catch (error) {
    if (error instanceof HttpError && error.status >= 400 && error.status < 500) {
      line.textContent = error.message;
      return;
    }
  }
  return follow(place, Math.min(pause * 1.3, LONGEST_PAUSE_MS));
}

void follow(document.querySelector(".outcome"));
// The page stays while its form waits for the warm.
on("submit", "form:has([name=warm]:checked)", (form) => follow(form.querySelector(".while-warming")));
