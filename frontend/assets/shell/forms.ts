import { find, on } from "../lib/dom";

let confirmed: HTMLFormElement | null = null;

function askFirst(form: HTMLFormElement, submitter: HTMLElement | null): void {
  const dialog = find<HTMLDialogElement>("#confirm");
  const accept = find("[data-accept]", dialog);
  find("h2", dialog).textContent = form.dataset.confirm ?? "";
  find("p", dialog).textContent = form.dataset.confirmDetail ?? "";
  accept.textContent = submitter?.textContent?.trim() || "Confirm";
  accept.classList.toggle("danger", submitter?.classList.contains("danger") ?? false);
  accept.onclick = () => {
    dialog.close();
    confirmed = form;
    form.requestSubmit(submitter);
    confirmed = null;
  };
  dialog.showModal();
}

// Some changes wait out a lease or a provider, so a form shows that it is on its way and is sent only once.
on("submit", "form[method=post]", (element, event) => {
  const form = element as HTMLFormElement;
  if (event.defaultPrevented || form.target) return; // With a target, the answer comes in another tab.
  if (form.querySelector("[aria-busy=true]")) return event.preventDefault();
  if (form.dataset.confirm && form !== confirmed) {
    event.preventDefault();
    return askFirst(form, event.submitter);
  }
  event.submitter?.setAttribute("aria-busy", "true");
});

addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("form .button[aria-busy]")) button.removeAttribute("aria-busy");
});
