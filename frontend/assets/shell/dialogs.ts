import { find, on } from "../lib/dom";

on("click", "[data-open]", (button) => find<HTMLDialogElement>(`#${button.dataset.open}`).showModal());
on("click", "dialog [data-close]", (button) => button.closest("dialog")?.close());
document.querySelector<HTMLDialogElement>("dialog[data-opened]")?.showModal();
