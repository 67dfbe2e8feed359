import { on } from "../lib/dom";

// A cookie, so that the server writes the theme into the page and nothing flashes while it loads.
on("click", "[data-set-theme]", (chosen) => {
  const theme = chosen.dataset.setTheme;
  document.cookie = `theme=${theme}; path=/; max-age=31536000; samesite=lax`;
  document.documentElement.dataset.theme = theme;
  for (const button of document.querySelectorAll("[data-set-theme]")) {
    button.setAttribute("aria-pressed", String(button === chosen));
  }
});
