import { on } from "../lib/dom";
import { expire } from "../lib/toast";

document.querySelectorAll(".toast").forEach(expire);
on("click", ".toast button", (button) => button.closest(".toast")?.remove());
