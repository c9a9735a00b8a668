// Gradio runs this with `element`, `props`, `trigger` and `watch` in scope. navigation.py says what is drawn.
const link = (text, view, attributes) => {
  const made = document.createElement("a");
  made.href = `?${new URLSearchParams({ tab: view })}`;
  made.textContent = text;
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
};

const row = (className, links) => {
  const made = document.createElement("div");
  made.className = className;
  made.append(...links);
  return made;
};

const draw = () => {
  if (!props.value) return;
  const { open, waiting, groups, offered } = JSON.parse(props.value);
  const counted = (name, views) => (waiting && views.includes("Approvals") ? `${name} (${waiting})` : name);
  const groupLinks = Object.entries(groups).map(([name, views]) => {
    const first = waiting && views.includes("Approvals") ? "Approvals" : views[0];
    return link(counted(name, views), first, { "aria-current": views.includes(open) });
  });
  // The open view is always listed, since a link may lead to one that has nothing to show.
  const views = Object.values(groups).find((each) => each.includes(open)) ?? [];
  const viewLinks = views
    .filter((view) => view === open || offered[view] !== false)
    .map((view) => link(counted(view, [view]), view, { role: "tab", "aria-selected": view === open }));
  const viewRow = row("at-views", viewLinks);
  viewRow.role = "tablist";

  const nav = element.firstElementChild;
  const focused = nav.contains(document.activeElement) && document.activeElement.getAttribute("href");
  nav.replaceChildren(row("at-groups", groupLinks), ...(viewLinks.length > 1 ? [viewRow] : []));
  [...nav.querySelectorAll("a")].findLast((each) => each.getAttribute("href") === focused)?.focus();
};

document.addEventListener("click", (event) => {
  const address = event.target.closest("a[href^='?']")?.getAttribute("href");
  if (!address || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  // The page then writes its whole new address over this entry.
  if (!event.target.matches("[aria-selected=true]")) history.pushState(null, "", location.href);
  trigger("submit", { query: address });
  window.scrollTo(0, 0);
});
window.addEventListener("popstate", () => trigger("submit", { query: location.search }));

watch("value", draw);
draw();
