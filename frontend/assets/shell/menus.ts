import { find, on } from "../lib/dom";

function closeOthers(event: Event): void {
  for (const menu of document.querySelectorAll<HTMLDetailsElement>(".menu[open]")) {
    if (!menu.contains(event.target as Node)) menu.open = false;
  }
}

document.addEventListener("click", closeOthers);
document.addEventListener("focusin", closeOthers);

on("keydown", ".menu[open]", (menu, event) => {
  if (event.key !== "Escape") return;
  menu.removeAttribute("open");
  find("summary", menu).focus();
});
