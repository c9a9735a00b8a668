// The Copy buttons of the console and the report.
document.addEventListener("click", async (event) => {
  const button = event.target.closest(".at-copyable button");
  if (!button) return;
  const code = button.parentElement.querySelector("code");
  getSelection().selectAllChildren(code);
  // Browsers offer no `navigator.clipboard` over plain HTTP to another host.
  const copied = document.execCommand("copy");
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 2000);
});
