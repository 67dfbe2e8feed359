// The server writes times in UTC. These are the same moments in the reader's zone.
const formats = {
  date: new Intl.DateTimeFormat(undefined, { dateStyle: "medium" }),
  datetime: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" }),
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" }),
};
const relativeFormat = new Intl.RelativeTimeFormat("en");

function relative(moment: Date): string {
  const minutes = (moment.getTime() - Date.now()) / 60_000;
  const distance = Math.abs(minutes);
  if (distance < 1) return minutes > 0.1 ? "in under a minute" : "just now";
  if (distance < 59.5) return relativeFormat.format(Math.round(minutes), "minute");
  if (distance < 23.5 * 60) return relativeFormat.format(Math.round(minutes / 60), "hour");
  if (distance < 14 * 1440) return relativeFormat.format(Math.round(minutes / 1440), "day");
  return formats.date.format(moment);
}

function localize(selector: string): void {
  for (const element of document.querySelectorAll<HTMLTimeElement>(selector)) {
    const moment = new Date(element.dateTime);
    const style = element.dataset.style as "relative" | "date" | "datetime";
    element.title = formats.full.format(moment);
    element.textContent = style === "relative" ? relative(moment) : formats[style].format(moment);
  }
}

// The server cuts statistics into days and hours of this zone.
document.cookie = `zone=${formats.date.resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;

const localizeNew = () => localize("time[data-style]:not([title])");
localizeNew();
new MutationObserver(localizeNew).observe(document.body, { childList: true, subtree: true });
setInterval(() => localize("time[data-style=relative]"), 60_000);
