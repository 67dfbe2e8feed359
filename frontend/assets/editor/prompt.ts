import { type Diagnostic, setDiagnostics } from "@codemirror/lint";
import type { Text } from "@codemirror/state";
import { EditorView, lineNumbers } from "@codemirror/view";
import { codeEditor } from "./code";
import { completion } from "./completion";
import { jinja } from "./jinja";
import { start } from "./page";
import { shade, shading } from "./shading";
import type { Marks } from "./types";

const showFixes = { name: "Show the fix", apply: () => document.querySelector<HTMLElement>("[data-fixes]")?.click() };
const belowTheBar = EditorView.scrollMargins.of(() => ({
  top: Math.max(0, document.querySelector("#summary")?.getBoundingClientRect().bottom ?? 0),
}));

/** The editor of one Jinja text: a message or a partial. */
export class Prompt {
  readonly view: EditorView;
  private readonly untouched: Text;
  private missedMarks = false;

  constructor(
    parent: HTMLElement,
    private readonly original: string,
    label: string,
    onChange: () => void,
  ) {
    const options = { text: original, label, example: "Write or paste the text here", readOnly: start.readOnly, onChange };
    const catchUp = EditorView.domEventObservers({ compositionend: () => this.missedMarks && onChange() });
    this.view = codeEditor(parent, options, [lineNumbers(), jinja, completion, shading, belowTheBar, catchUp]);
    this.untouched = this.view.state.doc;
  }

  /** CodeMirror knows one kind of line break only, so text that is not edited is given back as it came. */
  get text(): string {
    const { doc } = this.view.state;
    return doc.eq(this.untouched) ? this.original : doc.toString();
  }

  show(marks: Marks): void {
    // Redrawing the text around a half-typed syllable would end the input method's composition.
    this.missedMarks = this.view.composing;
    if (this.missedMarks) return;
    const diagnostics = marks.underlines.map(
      (each): Diagnostic => ({
        from: each.start,
        to: each.end > each.start ? each.end : this.endOfToken(each.start),
        severity: each.severity,
        message: each.message.replaceAll("`", ""),
        actions: each.is_fixable ? [showFixes] : [],
      }),
    );
    this.view.dispatch(setDiagnostics(this.view.state, diagnostics), { effects: shade.of(marks) });
  }

  /** A syntax error comes as a point, which would be easy to miss. */
  private endOfToken(offset: number): number {
    const rest = this.view.state.sliceDoc(offset, offset + 40);
    return offset + (/^ ?\S+/u.exec(rest)?.[0].length ?? 0);
  }

  goTo(offset: number): void {
    const anchor = Math.min(offset, this.view.state.doc.length);
    this.view.focus();
    this.view.dispatch({ selection: { anchor }, effects: EditorView.scrollIntoView(anchor, { y: "center" }) });
  }
}
