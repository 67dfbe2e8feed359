import { Chart } from "chart.js";
import { applyTheme, type Timeline } from "../charts/plot";
import { drawTimeline } from "../charts/timeline";
import { find } from "../lib/dom";
import { onThemeChange } from "../lib/theme";

const plots: Record<string, Timeline> = JSON.parse(find("#plots").textContent ?? "");

function drawAll(): void {
  applyTheme();
  for (const canvas of document.querySelectorAll<HTMLCanvasElement>("canvas[data-plot]")) {
    Chart.getChart(canvas)?.destroy();
    drawTimeline(canvas, plots[canvas.dataset.plot!]!);
  }
}

// A canvas keeps the font that it was drawn with.
await document.fonts.ready;
drawAll();
onThemeChange(drawAll);
