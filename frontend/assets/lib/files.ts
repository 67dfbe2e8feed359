/** Keeps a drop zone's label naming the files that are chosen. */
export function showChosen(picker: HTMLInputElement, label: HTMLElement): void {
  const invitation = label.textContent;
  picker.addEventListener("change", () => {
    const [first, ...more] = picker.files ?? [];
    label.textContent = first ? first.name + (more.length ? ` and ${more.length} more` : "") : invitation;
  });
}
