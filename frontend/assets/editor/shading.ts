// Draws the server's regions and breakpoints. Until its next answer, they move with the text.
import { type Extension, type Range, RangeSet, RangeValue, StateEffect, StateField, type Text } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView, ViewPlugin, type ViewUpdate, WidgetType } from "@codemirror/view";
import type { Breakpoint, Kind, Marks } from "./types";

/** Roughly how many characters' width lies empty after the end of a line. */
const REST_OF_ROW = 60;

export const shade = StateEffect.define<Marks>();

class Region extends RangeValue {
  // What is typed at the border of two regions joins the first.
  override endSide = 1;
  constructor(
    readonly kind: Kind,
    override startSide: number,
  ) {
    super();
  }
}

/** `shape` says whether the line runs above the row of text, below it, or steps in its middle. */
export function breakpointElement(point: Breakpoint, shape: "above" | "below" | "step"): HTMLElement {
  const element = document.createElement("span");
  element.className = `breakpoint ${shape} ${point.is_cached ? "" : "cold"}`;
  const label = Object.assign(document.createElement("b"), { title: point.title });
  label.dataset.label = point.label;
  element.append(document.createElement("i"), label);
  return element;
}

class BreakpointWidget extends WidgetType {
  constructor(
    readonly point: Breakpoint,
    readonly shape: "above" | "below" | "step",
  ) {
    super();
  }

  override eq(other: BreakpointWidget): boolean {
    return other.shape === this.shape && other.point.title === this.point.title;
  }

  toDOM(): HTMLElement {
    const element = breakpointElement(this.point, this.shape);
    element.ariaHidden = "true"; // Or a screen reader would take the label for the author's text.
    return element;
  }
}

function widgetFor(point: Breakpoint, doc: Text): Range<Decoration> {
  const line = doc.lineAt(point.at);
  const shape = point.at === line.from ? "above" : point.at === line.to ? "below" : "step";
  return Decoration.widget({ widget: new BreakpointWidget(point, shape), side: shape === "above" ? -1 : 1 }).range(point.at);
}

const layout = StateField.define<{ regions: RangeSet<Region>; breakpoints: DecorationSet }>({
  create: () => ({ regions: RangeSet.empty, breakpoints: Decoration.none }),
  update(value, { changes, effects, newDoc }) {
    const marks = effects.find((effect) => effect.is(shade))?.value as Marks | undefined;
    if (!marks?.regions) {
      return changes.empty ? value : { regions: value.regions.map(changes), breakpoints: value.breakpoints.map(changes) };
    }
    const regions = marks.regions.map(({ kind, start, end }) => new Region(kind, start ? 1 : -1).range(start, end));
    return {
      regions: RangeSet.of(regions, true),
      breakpoints: Decoration.set(marks.breakpoints.map((point) => widgetFor(point, newDoc)), true),
    };
  },
  provide: (field) => EditorView.decorations.from(field, (value) => value.breakpoints),
});

/** A line takes the colour that covers most of it, and its other regions are marked on top. */
function visibleShading(view: EditorView): DecorationSet {
  const { regions } = view.state.field(layout);
  const ranges: Range<Decoration>[] = [];
  for (const line of view.viewportLineBlocks) {
    const parts: { from: number; to: number; kind: Kind; width: number }[] = [];
    regions.between(line.from, line.to, (start, end, { kind }) => {
      const [from, to] = [Math.max(start, line.from), Math.min(end, line.to)];
      const holdsTheEnd = end > line.to || end === view.state.doc.length;
      if (from < to || (holdsTheEnd && !line.length)) parts.push({ from, to, kind, width: to - from + (to === line.to ? REST_OF_ROW : 0) });
    });
    const widest = parts.toSorted((a, b) => b.width - a.width)[0];
    if (!widest) continue;
    ranges.push(Decoration.line({ class: `shade ${widest.kind}` }).range(line.from));
    for (const { from, to, kind } of parts) {
      if (kind !== widest.kind && from < to) ranges.push(Decoration.mark({ class: `shade ${kind}` }).range(from, to));
    }
  }
  return Decoration.set(ranges, true);
}

const painter = ViewPlugin.define(
  (view) => ({
    decorations: visibleShading(view),
    update(update: ViewUpdate) {
      if (update.viewportChanged || update.startState.field(layout) !== update.state.field(layout)) {
        this.decorations = visibleShading(update.view);
      }
    },
  }),
  { decorations: (plugin) => plugin.decorations },
);

export const shading: Extension = [layout, painter];

export function startsOf(kind: Kind, view: EditorView): number[] {
  const starts: number[] = [];
  view.state.field(layout).regions.between(0, view.state.doc.length, (from, _, region) => {
    if (region.kind === kind) starts.push(from);
  });
  return starts;
}
