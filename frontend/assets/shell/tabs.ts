import { find, on } from "../lib/dom";

function siblings(tab: HTMLElement): HTMLElement[] {
  return [...(tab.closest("[role=tablist]")?.querySelectorAll<HTMLElement>("[role=tab]") ?? [])];
}

on("click", "[role=tab]", (chosen) => {
  for (const tab of siblings(chosen)) {
    tab.setAttribute("aria-selected", String(tab === chosen));
    tab.tabIndex = tab === chosen ? 0 : -1;
    find(`#${tab.getAttribute("aria-controls")}`).hidden = tab !== chosen;
  }
});

on("keydown", "[role=tab]", (tab, event) => {
  const tabs = siblings(tab);
  const at = tabs.indexOf(tab);
  const index = { ArrowLeft: at - 1, ArrowRight: (at + 1) % tabs.length, Home: 0, End: -1 }[event.key];
  if (index === undefined) return;
  event.preventDefault();
  tabs.at(index)?.focus();
  tabs.at(index)?.click();
});

// On a phone the current link may lie beyond the edge of its row.
for (const link of document.querySelectorAll<HTMLElement>(":is(.tabs, .nav) > [aria-current]")) {
  link.parentElement?.scrollTo({ left: link.offsetLeft - (innerWidth - link.offsetWidth) / 2 });
}
