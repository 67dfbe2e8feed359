// Each file in assets/entries becomes a bundle of the same name in static/dist.
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import * as esbuild from "esbuild";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

async function iconSymbol(name) {
  const svg = await readFile(here(`../node_modules/lucide-static/icons/${name}.svg`), "utf8");
  const shapes = svg.match(/<svg[^>]*>(.*)<\/svg>/s)[1].replace(/\s+/g, " ");
  return `<symbol id="${name}" viewBox="0 0 24 24">${shapes}</symbol>`;
}

const icons = (await readFile(here("assets/icons.txt"), "utf8")).match(/\S+/g);
const symbols = (await Promise.all(icons.map(iconSymbol))).join("");
await mkdir(here("static/dist"), { recursive: true });
await writeFile(
  here("static/dist/icons.svg"),
  `<svg xmlns="http://www.w3.org/2000/svg"><!-- Lucide icons, ISC licence -->${symbols}</svg>`,
);

const options = {
  entryPoints: (await readdir(here("assets/entries"))).map((name) => here(`assets/entries/${name}`)),
  outdir: here("static/dist"),
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome123", "firefox120", "safari17.5"],
  loader: { ".woff2": "file" },
  logLevel: "warning",
};

if (process.argv.includes("--watch")) await (await esbuild.context(options)).watch();
else await esbuild.build(options);
