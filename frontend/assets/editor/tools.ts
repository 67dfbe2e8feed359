import { find } from "../lib/dom";
import { destroyEditors } from "./code";
import { bind, goToField } from "./fields";
import { clone } from "./page";
import type { Fields } from "./types";

const PARAMETERS = '{\n  "type": "object",\n  "properties": {\n    "query": {"type": "string"}\n  },\n  "required": ["query"]\n}';

export class Tools {
  private readonly list = find("#tools");
  private tools: Fields[] = [];

  constructor(
    private readonly onChange: () => void,
    private readonly undoable: (what: string, step: () => void) => void,
  ) {
    find("#add-tool").onclick = () => {
      let number = this.tools.length + 1;
      while (this.tools.some((tool) => tool.name === `tool_${number}`)) number++;
      this.load([...this.tools, { name: `tool_${number}`, parameters: PARAMETERS }]);
      goToField(`tools.${this.tools.length - 1}.name`);
      onChange();
    };
  }

  load(tools: Fields[]): void {
    this.tools = tools;
    destroyEditors(this.list);
    this.list.replaceChildren(...tools.map((tool, index) => this.entry(tool, index)));
    Object.assign(find("#tool-count"), { textContent: tools.length, hidden: !tools.length });
  }

  read(): Fields[] {
    return this.tools;
  }

  private entry(tool: Fields, index: number): HTMLElement {
    const element = clone("#tool");
    const showName = () => (find("[data-name]", element).textContent = String(tool.name) || "Unnamed");
    showName();
    bind(element, tool, () => (showName(), this.onChange()), `tools.${index}.`);
    find("[data-remove]", element).onclick = () =>
      this.undoable(`Removed ${tool.name}.`, () => this.load(this.tools.toSpliced(index, 1)));
    return element;
  }
}
