// What frontend/reporting/plots.py sends, and what every chart shares.
import {
  BarController,
  BarElement,
  CategoryScale,
  Chart,
  LinearScale,
  LineController,
  LineElement,
  PointElement,
  Tooltip,
} from "chart.js";
import annotations from "chartjs-plugin-annotation";
import { color } from "../lib/theme";

export interface Series {
  name: string;
  /** A design token, without its dashes. */
  colour: string;
  look: "line" | "bar" | "ceiling" | "break-even";
  /** Null is unknown or no calls, and is never drawn as 0. */
  values: (number | null)[];
  texts: string[];
}

export interface Mark {
  /** In buckets from the left edge. */
  at: number;
  tone: string;
  short: string;
  text: string;
}

export interface Timeline {
  unit: "rate" | "usd";
  bucket: "minute" | "quarter" | "hour" | "day" | "week" | "month";
  /** On the reader's wall clock, with no offset. */
  starts: string[];
  notes: string[];
  series: Series[];
  marks: Mark[];
}

Chart.register(BarController, BarElement, CategoryScale, LinearScale, LineController, LineElement, PointElement);
Chart.register(Tooltip, annotations);

export const token = (name: string): string => color(`--${name}`);
export const faded = (name: string, opacity: number): string => token(name).replace(/^rgb\((.*)\)$/, `rgba($1, ${opacity})`);

export const UNITS = {
  rate: new Intl.NumberFormat("en", { style: "percent" }),
  usd: new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumFractionDigits: 8 }),
};

export function applyTheme(): void {
  const { defaults } = Chart;
  defaults.animation = false;
  defaults.maintainAspectRatio = false;
  defaults.font.family = getComputedStyle(document.body).fontFamily;
  defaults.font.size = 11;
  defaults.color = token("muted");
  defaults.borderColor = token("line");
  Object.assign(defaults.plugins.tooltip, {
    backgroundColor: token("surface"),
    borderColor: token("line-strong"),
    borderWidth: 1,
    titleColor: token("text"),
    bodyColor: token("text"),
    footerColor: token("muted"),
    footerFont: { weight: "normal" },
    padding: 10,
    boxWidth: 8,
    boxHeight: 8,
    boxPadding: 4,
  });
}
