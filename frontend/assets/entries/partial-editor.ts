import { Prompt } from "../editor/prompt";
import { Workspace } from "../editor/workspace";
import { find, on } from "../lib/dom";

let prompt: Prompt;

const workspace: Workspace<string> = new Workspace<string>({
  load: (text) => (prompt = new Prompt(find("#text"), text, "Text of the partial", () => workspace.changed())),
  read: () => prompt.text,
  show: ({ marks }) => marks.forEach((each) => prompt.show(each)),
});
on("click", "[data-go-message]", ({ dataset }) => prompt.goTo(Number(dataset.offset)));
await workspace.open();
