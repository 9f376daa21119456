// Loaded before anything is drawn, so that a dark page never flashes white. The admin keeps its choice under the same key.
(() => {
  const KEY = "adminTheme";
  const system = matchMedia("(prefers-color-scheme: dark)");

  function apply() {
    const chosen = JSON.parse(localStorage.getItem(KEY));
    const dark = chosen === "dark" || (chosen !== "light" && system.matches);
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    document.dispatchEvent(new Event("themechange"));
  }

  document.addEventListener("click", (event) => {
    if (!event.target.closest("[data-switch-theme]")) return;
    const dark = document.documentElement.dataset.theme !== "dark";
    localStorage.setItem(KEY, JSON.stringify(dark === system.matches ? "auto" : dark ? "dark" : "light"));
    apply();
  });
  // Forms and periods on the server go by the viewer's clock.
  document.cookie = `time_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/ui/; max-age=31536000; samesite=lax`;
  system.addEventListener("change", apply);
  apply();
})();
