// The cards of the messages, in their order.
import { find, on } from "../lib/dom";
import { destroyEditors } from "./code";
import { bind } from "./fields";
import { clone } from "./page";
import { Prompt } from "./prompt";
import { breakpointElement, startsOf } from "./shading";
import type { Fields, Kind, Marks } from "./types";

const TOOL_CALLS = JSON.stringify([{ name: "tool_1", arguments: { query: "…" }, result: "…" }], null, 2);

class Card {
  readonly element: HTMLElement;
  readonly prompt: Prompt | undefined;
  private kind: Kind | undefined;

  constructor(
    readonly fields: Fields,
    onChange: () => void,
  ) {
    const isText = "content" in fields;
    this.element = clone(isText ? "#message" : "placeholder" in fields ? "#placeholder" : "#tool-calls");
    bind(this.element, fields, onChange);
    if (isText) this.prompt = new Prompt(find(".code", this.element), String(fields.content), "Message text", onChange);
  }

  read(): Fields {
    return this.prompt ? { ...this.fields, content: this.prompt.text } : this.fields;
  }

  show(marks: Marks): void {
    if (this.prompt) return this.prompt.show(marks);
    if (!marks.regions) return;
    const body = find(".placeholder", this.element);
    this.kind = marks.regions[0]?.kind;
    body.className = `placeholder shade ${this.kind ?? ""}`;
    for (const line of body.querySelectorAll(".breakpoint")) line.remove();
    body.append(...marks.breakpoints.map((point) => breakpointElement(point, "below")));
  }

  startsOf(kind: Kind): number[] {
    return this.prompt ? startsOf(kind, this.prompt.view) : this.kind === kind ? [0] : [];
  }

  goTo(offset: number): void {
    if (this.prompt) return this.prompt.goTo(offset);
    this.element.scrollIntoView({ block: "center" });
    find("input, .cm-content", this.element).focus();
  }
}

export class Messages {
  private readonly list = find("#messages");
  private cards: Card[] = [];
  private lastJump = { kind: "", count: 0 };

  constructor(
    private readonly onChange: () => void,
    undoable: (what: string, step: () => void) => void,
  ) {
    const indexOf = (button: Element) => this.cards.findIndex((card) => card.element.contains(button));
    on("click", "[data-add=message]", () => this.add(this.cards.length, { role: "user", content: "" }));
    on("click", "[data-add=history]", () => this.addHistory());
    on("click", "[data-add=tool-calls]", () => this.add(this.beforeQuestion(), { tool_calls: TOOL_CALLS }));
    on("click", ".message [data-move]", (button) => this.move(indexOf(button), Number(button.dataset.move)));
    on("click", ".message [data-remove]", (button) => undoable("Removed the message.", () => this.remove(indexOf(button))));
  }

  load(messages: Fields[]): void {
    destroyEditors(this.list);
    this.cards = messages.map((fields) => new Card(fields, this.onChange));
    this.list.replaceChildren(...this.cards.map((card) => card.element));
    this.number();
  }

  read(): Fields[] {
    return this.cards.map((card) => card.read());
  }

  show(marks: Marks[]): void {
    this.cards.forEach((card, index) => card.show(marks[index] ?? { regions: null, breakpoints: [], underlines: [] }));
  }

  goTo(index: number, offset: number): void {
    this.cards[index]?.goTo(offset);
  }

  /** Goes to the first text of a kind, and to the next one each time that it is asked again. */
  goToKind(kind: Kind): void {
    const places = this.cards.flatMap((card) => card.startsOf(kind).map((offset) => () => card.goTo(offset)));
    this.lastJump = { kind, count: this.lastJump.kind === kind ? this.lastJump.count + 1 : 0 };
    places[this.lastJump.count % places.length]?.();
  }

  private add(index: number, fields: Fields): void {
    const card = new Card(fields, this.onChange);
    this.list.insertBefore(card.element, this.cards[index]?.element ?? null);
    this.cards.splice(index, 0, card);
    this.number();
    card.goTo(0);
    this.onChange();
  }

  private addHistory(): void {
    const count = this.cards.filter((card) => "placeholder" in card.fields).length;
    this.add(this.beforeQuestion(), { placeholder: count ? `history_${count + 1}` : "history" });
  }

  /** Examples and the conversation so far belong before the newest question. */
  private beforeQuestion(): number {
    return this.cards.length - (this.cards.length > 1 && this.cards.at(-1)?.fields.role === "user" ? 1 : 0);
  }

  private move(index: number, by: number): void {
    const [card, other] = [this.cards[index], this.cards[index + by]];
    if (!card || !other) return;
    [this.cards[index], this.cards[index + by]] = [other, card];
    // The neighbour is what moves, so that the button keeps the focus.
    card.element[by > 0 ? "before" : "after"](other.element);
    this.number();
    find("header", card.element).scrollIntoView({ block: "center" });
    this.onChange();
  }

  private remove(index: number): void {
    for (const card of this.cards.splice(index, 1)) {
      destroyEditors(card.element);
      card.element.remove();
    }
    this.number();
  }

  private number(): void {
    this.cards.forEach(({ element }, index, { length }) => {
      element.ariaLabel = find("[data-place]", element).textContent = `Message ${index + 1}`;
      find("[data-field]", element).dataset.attr = `messages.${index}`;
      find("[data-move='-1']", element).ariaDisabled = String(index === 0);
      find("[data-move='1']", element).ariaDisabled = String(index === length - 1);
      find<HTMLButtonElement>("[data-remove]", element).disabled = length === 1;
    });
  }
}
