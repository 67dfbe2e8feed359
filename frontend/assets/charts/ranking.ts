import { Chart } from "chart.js";
import { faded, type Ranking, token, UNITS } from "./plot";

const TICK_WIDTH = 0.0015;
const LONGEST_NAME = 28;

export function drawRanking(canvas: HTMLCanvasElement, plot: Ranking): void {
  const series = [plot.breakEven, plot.rate, plot.ceiling];
  const bar = { grouped: false, barThickness: 16, borderRadius: 4 };
  const ticks = plot.breakEven.values.map((at): [number, number] | null => (at ? [at - TICK_WIDTH, at + TICK_WIDTH] : null));
  new Chart<"bar", (number | [number, number] | null)[]>(canvas, {
    type: "bar",
    data: {
      labels: plot.names.map((name) => (name.length > LONGEST_NAME ? `…${name.slice(1 - LONGEST_NAME)}` : name)),
      datasets: [
        { grouped: false, barThickness: 24, data: ticks, backgroundColor: token("text") },
        { ...bar, data: plot.rate.values, backgroundColor: plot.colours.map(token), minBarLength: 3 },
        { ...bar, data: plot.ceiling.values, backgroundColor: plot.colours.map((colour) => faded(colour, 0.2)) },
      ],
    },
    options: {
      indexAxis: "y",
      interaction: { mode: "index", axis: "y", intersect: false },
      scales: {
        x: { min: 0, max: 1, border: { display: false }, ticks: { maxTicksLimit: 6, callback: (value) => UNITS.rate.format(Number(value)) } },
        y: { grid: { display: false }, border: { display: false }, ticks: { color: token("text"), font: { size: 12 } } },
      },
      plugins: {
        tooltip: {
          displayColors: false,
          filter: (item) => item.raw !== null,
          callbacks: {
            title: () => "",
            label: ({ datasetIndex, dataIndex }) => `${series[datasetIndex]!.name}: ${series[datasetIndex]!.texts[dataIndex]}`,
          },
        },
      },
    },
  });
}
