// What holds for the whole page: that it is busy, that it has lost its server, what Enter does, and that plots fit.
(() => {
  const send = window.fetch;
  let waiting = 0;
  let signedOut = false;

  const count = (change) => document.body.classList.toggle("at-busy", (waiting += change) > 0);

  const alert = (text) => {
    let banner = document.querySelector(".at-banner");
    if (!text) return banner?.remove();
    banner ??= document.body.appendChild(document.createElement("div"));
    Object.assign(banner, { className: "at-banner", role: "alert", textContent: text });
  };

  const signOut = () => {
    signedOut = true;
    document.body.classList.add("at-signed-out");
    alert("You are signed out: the server no longer accepts your token. Reload the page to give another.");
  };

  window.fetch = async (...request) => {
    // Each further request would make the browser ask for a password.
    if (signedOut) return new Promise(() => {});
    count(1);
    try {
      const response = await send(...request);
      if (response.status === 401) signOut();
      else if (response.ok && !signedOut) alert("");
      return response;
    } catch (error) {
      if (!signedOut) alert("The server does not answer, so what is shown may be out of date.");
      throw error;
    } finally {
      count(-1);
    }
  };

  // Gradio copies every component's properties at each change, one plain value at a time. Those need no copy,
  // and the browser's own function is slow enough on them to hold up each click.
  const clone = window.structuredClone;
  window.structuredClone = (value, options) => (typeof value === "object" ? clone(value, options) : value);

  // The controls that a person has set, and that therefore stand in the address. See address.py.
  window.atChosen = new Set();

  // On Enter, Gradio takes the first choice that holds the typed text: `size=204` would give `size=2048`.
  // Leaving the field takes the text as it is. After an arrow key, Enter takes the choice that it marked.
  let isTyped = false;
  document.addEventListener("input", () => (isTyped = true), true);
  document.addEventListener("focusin", () => (isTyped = false), true);
  document.addEventListener(
    "keydown",
    (event) => {
      if (!event.target.matches?.(".secondary-wrap input")) return;
      if (event.key === "ArrowUp" || event.key === "ArrowDown") isTyped = false;
      if (event.key !== "Enter" || !isTyped) return;
      event.stopPropagation();
      event.preventDefault();
      event.target.blur();
    },
    true,
  );

  // Plotly follows only the window's size, not that of a plot whose neighbour or sidebar came or went.
  const fit = new ResizeObserver((entries) => {
    for (const { target } of entries) if (target.offsetParent && target.data) window.Plotly.Plots.resize(target);
  });
  new MutationObserver(() => {
    for (const plot of document.querySelectorAll("[data-testid=plotly]:not([data-fitted])")) {
      plot.dataset.fitted = "";
      fit.observe(plot);
    }
    // Tab would move into a list that scrolls just as it closes, and the focus would be lost.
    for (const list of document.querySelectorAll("[role=listbox]:not([tabindex])")) list.tabIndex = -1;
  }).observe(document.documentElement, { childList: true, subtree: true });
})();
