import { Chart, type ChartDataset } from "chart.js";
import type { AnnotationOptions } from "chartjs-plugin-annotation";
import { bucketText, roundTicks, tickText } from "./clock";
import { faded, type Mark, type Series, type Timeline, token, UNITS } from "./plot";

const PIXELS_A_TICK = 80;
const MARK_ROWS: Record<string, number> = { info: 0, variable: 1, danger: 2 };

function dataset(series: Series): ChartDataset<"line" | "bar", (number | null)[]> {
  const { name: label, values: data, look } = series;
  const colour = token(series.colour);
  if (look === "bar") {
    return { type: "bar", label, data, backgroundColor: colour, stack: "cost", order: 1, categoryPercentage: 1, maxBarThickness: 28 };
  }
  const guide = look !== "line";
  // A line needs two points, so one that stands alone is drawn as a dot or a dash.
  const alone = data.map((_, index) => (data[index - 1] ?? null) === null && (data[index + 1] ?? null) === null);
  return {
    type: "line",
    label,
    // Where a cache cannot lose money, there is no line to stay above.
    data: look === "break-even" ? data.map((value) => value || null) : data,
    stack: `line ${label}`,
    clip: 6,
    borderColor: guide ? faded(series.colour, 0.8) : colour,
    backgroundColor: colour,
    borderWidth: guide ? 1.25 : 2,
    borderDash: { line: [], ceiling: [5, 4], "break-even": [2, 3] }[look],
    borderJoinStyle: "round",
    pointStyle: guide ? "line" : "circle",
    pointRadius: alone.map((single) => (single ? (guide ? 7 : 3) : 0)),
    pointHoverRadius: guide ? 0 : 4,
  };
}

function annotation(mark: Mark, labelled: boolean): AnnotationOptions {
  return {
    type: "line",
    scaleID: "x",
    value: mark.at - 0.5,
    adjustScaleRange: false,
    borderColor: faded(mark.tone, 0.6),
    borderWidth: 1,
    label: {
      display: labelled,
      z: 1,
      content: mark.short,
      position: "start",
      yAdjust: 62 + 24 * (MARK_ROWS[mark.tone] ?? 0),
      backgroundColor: token(`${mark.tone}-soft`),
      color: token(`${mark.tone}-text`),
      font: { size: 11, weight: 500 },
      padding: { x: 7, y: 3 },
      borderRadius: 9,
    },
  };
}

function remarks(plot: Timeline, index: number): string[] {
  const marks = plot.marks.filter((mark) => Math.floor(mark.at) === index);
  return [plot.notes[index] ?? "", ...marks.map((mark) => mark.text.replaceAll("`", ""))];
}

const reading = (series: Series, index: number) => `${series.name}: ${series.texts[index]}`;

/** The arrow keys move the tooltip from one bucket with calls to the next, and say what it shows. */
function followKeys(chart: Chart, plot: Timeline): void {
  const known = (index: number) => [...plot.series.keys()].filter((at) => plot.series[at]!.values[index] !== null);
  const stops = [...plot.starts.keys()].filter((index) => known(index).length);
  let place = -1;
  const show = (index?: number) => {
    const active = index === undefined ? [] : known(index).map((datasetIndex) => ({ datasetIndex, index }));
    chart.setActiveElements(active);
    chart.tooltip?.setActiveElements(active, { x: 0, y: 0 });
    chart.update();
  };
  chart.canvas.onblur = () => show();
  chart.canvas.onkeydown = (event) => {
    const last = stops.length - 1;
    const next = { ArrowRight: place + 1, ArrowLeft: place < 0 ? last : place - 1, Home: 0, End: last }[event.key];
    if (next === undefined || last < 0) return;
    event.preventDefault();
    place = Math.min(Math.max(next, 0), last);
    const index = stops[place]!;
    show(index);
    const readings = known(index).map((at) => reading(plot.series[at]!, index));
    chart.canvas.nextElementSibling!.textContent = [bucketText(plot, index), ...readings, ...remarks(plot, index)].join(". ");
  };
}

export function drawTimeline(canvas: HTMLCanvasElement, plot: Timeline): void {
  const isRate = plot.unit === "rate";
  const chart = new Chart(canvas, {
    type: "bar",
    data: { labels: plot.starts, datasets: plot.series.map(dataset) },
    options: {
      interaction: { mode: "index", intersect: false },
      scales: {
        x: {
          offset: true,
          grid: { display: false },
          afterBuildTicks(scale) {
            const most = Math.max(2, Math.floor(scale.chart.width / PIXELS_A_TICK) - 1);
            scale.ticks = roundTicks(plot.starts, most).map((value) => ({ value }));
          },
          ticks: { autoSkip: false, maxRotation: 0, callback: (index) => tickText(plot, Number(index)) },
        },
        y: {
          stacked: true,
          min: 0,
          max: isRate ? 1 : undefined,
          border: { display: false },
          ticks: { maxTicksLimit: 6, callback: (value) => UNITS[plot.unit].format(Number(value)) },
        },
      },
      plugins: {
        annotation: { annotations: plot.marks.map((mark) => annotation(mark, isRate)) },
        tooltip: {
          filter: (item) => item.raw !== null,
          callbacks: {
            title: ([item]) => (item ? bucketText(plot, item.dataIndex) : ""),
            label: (item) => reading(plot.series[item.datasetIndex]!, item.dataIndex),
            footer: ([item]) => (item ? remarks(plot, item.dataIndex) : ""),
          },
        },
      },
    },
  });
  followKeys(chart as Chart, plot);
}
