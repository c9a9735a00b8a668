// Gradio runs this with `element` and `trigger` in scope. The server puts the answer into words.
element.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const query = new URLSearchParams();
  const files = new FormData();
  for (const [name, value] of [...new FormData(form), ["by", document.querySelector("#at-name input").value]]) {
    if (value instanceof File) value.name && files.append(name, value);
    else for (const part of name === "input" ? value.split(/,|\s+(?=[^\s=,]+=)/) : [value]) part.trim() && query.append(name, part.trim());
  }
  const status = form.querySelector("[role=status]");
  Object.assign(status, { textContent: "Importing...", className: "at-notice at-plain", hidden: false });
  let answer;
  try {
    const response = await fetch(`${location.origin}/v1/import?${query}`, { method: "POST", body: files });
    answer = await response.json();
  } catch (error) {
    answer = { error: `The upload failed: ${error.message}` };
  }
  status.hidden = true;
  // As text, since a request to Gradio may hold no object with a `path`.
  trigger("upload", { answer: JSON.stringify(answer) });
  if (answer.error) return;
  // Or "Replace" and the names would hold for the next file too.
  form.reset();
  window.scrollTo(0, 0);
});
