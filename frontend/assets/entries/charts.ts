import { Chart } from "chart.js";
import { applyTheme, type Ranking, type Timeline } from "../charts/plot";
import { drawRanking } from "../charts/ranking";
import { drawTimeline } from "../charts/timeline";
import { find } from "../lib/dom";
import { onThemeChange } from "../lib/theme";

const plots: Record<string, Ranking | Timeline> = JSON.parse(find("#plots").textContent ?? "");

function drawAll(): void {
  applyTheme();
  for (const canvas of document.querySelectorAll<HTMLCanvasElement>("canvas[data-plot]")) {
    const plot = plots[canvas.dataset.plot!]!;
    Chart.getChart(canvas)?.destroy();
    if ("starts" in plot) drawTimeline(canvas, plot);
    else drawRanking(canvas, plot);
  }
}

// A canvas keeps the font that it was drawn with.
await document.fonts.ready;
drawAll();
onThemeChange(drawAll);
