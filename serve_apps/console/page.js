// What holds for the whole page: that it is busy, that it has lost its server, and that plots fit.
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
