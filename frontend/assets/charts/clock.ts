// Bucket starts are wall-clock times, so they are read and written as if they were UTC.
import type { Timeline } from "./plot";

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;
const ROUND_MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440];

const moment = (start: string) => Date.parse(`${start}Z`);
const format = (options: Intl.DateTimeFormatOptions) => new Intl.DateTimeFormat(undefined, { ...options, timeZone: "UTC" });
const day = format({ month: "short", day: "numeric" });
const month = format({ month: "short", year: "numeric" });
const hour = format({ hour: "numeric", minute: "2-digit" });
const date = format({ dateStyle: "medium" });
const dateAndTime = format({ dateStyle: "medium", timeStyle: "short" });

/** The indexes of at most `most` buckets that start at round times. */
export function roundTicks(starts: string[], most: number): number[] {
  const moments = starts.map(moment);
  let indexes = [...moments.keys()];
  for (const minutes of ROUND_MINUTES) {
    if (indexes.length <= most) break;
    indexes = [...moments.keys()].filter((index) => moments[index]! % (minutes * MINUTE) === 0);
  }
  const stride = Math.ceil(indexes.length / most);
  return indexes.filter((_, place) => place % stride === 0);
}

export function tickText(plot: Timeline, index: number): string {
  const at = moment(plot.starts[index]!);
  return (plot.bucket === "month" ? month : at % DAY === 0 ? day : hour).format(at);
}

export function bucketText(plot: Timeline, index: number): string {
  const at = moment(plot.starts[index]!);
  if (plot.bucket === "month") return month.format(at);
  if (plot.bucket === "week") return `Week of ${date.format(at)}`;
  return (plot.bucket === "day" ? date : dateAndTime).format(at);
}
