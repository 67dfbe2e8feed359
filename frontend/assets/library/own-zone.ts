// A new schedule starts in the reader's time zone, if the server knows it by the browser's name.
const input = document.querySelector<HTMLInputElement>("dialog:not([data-opened]) [data-own-zone]");
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (input?.list?.querySelector(`option[value="${zone}"]`)) input.value = zone;

export {};
