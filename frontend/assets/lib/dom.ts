/** The element that the page must hold. */
export function find<T extends Element = HTMLElement>(selector: string, root: ParentNode = document): T {
  const element = root.querySelector<T>(selector);
  if (!element) throw new Error(`The page has no ${selector}`);
  return element;
}

/** Handles an event from any element that matches, whether it exists now or is added later. */
export function on<K extends keyof DocumentEventMap>(
  type: K,
  selector: string,
  handle: (element: HTMLElement, event: DocumentEventMap[K]) => void,
): void {
  document.addEventListener(type, (event) => {
    const element = event.target instanceof Element ? event.target.closest<HTMLElement>(selector) : null;
    if (element) handle(element, event);
  });
}

/** Lets a library add a <style>, as in `EditorView.cspNonce.of(styleNonce())`. */
export function styleNonce(): string {
  return find("meta[name=style-nonce]").nonce ?? "";
}
