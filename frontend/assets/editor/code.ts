// CodeMirror, as every field of text or JSON sets it up. Tab is left alone, so that it moves the focus.
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { jsonLanguage } from "@codemirror/lang-json";
import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { search, searchKeymap } from "@codemirror/search";
import { EditorState, type Extension } from "@codemirror/state";
import { EditorView, highlightSpecialChars, keymap, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { styleNonce } from "../lib/dom";

export interface CodeOptions {
  text: string;
  label: string;
  example?: string;
  readOnly?: boolean;
  onChange?: (view: EditorView) => void;
}

const highlighting = HighlightStyle.define([
  { tag: tags.brace, class: "code-brace" },
  { tag: [tags.variableName, tags.propertyName], class: "code-name" },
  { tag: tags.keyword, class: "code-keyword" },
  { tag: tags.literal, class: "code-literal" },
  { tag: tags.comment, class: "code-comment" },
]);

// Left to type over a selection by itself, Chrome adds a style attribute, which the page's policy reports.
const typingOver = EditorView.domEventHandlers({
  beforeinput(event, view) {
    const { state } = view;
    const isReplacing = !state.selection.main.empty || !state.doc.length;
    if (event.inputType !== "insertText" || !event.cancelable || !event.data || !isReplacing || state.readOnly) return false;
    view.dispatch(state.replaceSelection(event.data), { userEvent: "input.type", scrollIntoView: true });
    return true;
  },
});

/** Puts an editor in `parent`, in place of any that is there. */
export function codeEditor(parent: HTMLElement, options: CodeOptions, extensions: Extension): EditorView {
  destroyEditors(parent);
  return new EditorView({
    parent,
    doc: options.text,
    extensions: [
      EditorView.cspNonce.of(styleNonce()),
      EditorView.lineWrapping,
      EditorView.contentAttributes.of({ "aria-label": options.label, tabindex: "0" }),
      EditorView.updateListener.of((update) => update.docChanged && options.onChange?.(update.view)),
      EditorState.readOnly.of(options.readOnly ?? false),
      options.example && !options.readOnly ? placeholder(options.example) : [],
      typingOver,
      history(),
      search(),
      highlightSpecialChars(),
      syntaxHighlighting(highlighting),
      keymap.of([...defaultKeymap, ...historyKeymap, ...searchKeymap]),
      extensions,
    ],
  });
}

export function jsonEditor(parent: HTMLElement, options: CodeOptions): EditorView {
  return codeEditor(parent, options, jsonLanguage);
}

export function destroyEditors(root: Element): void {
  for (const element of root.querySelectorAll<HTMLElement>(".cm-editor")) EditorView.findFromDOM(element)?.destroy();
}
