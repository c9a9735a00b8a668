// Gradio runs this with `element`, `props`, `trigger` and `watch` in scope.
// `props.value` is the form's only state: the fields are drawn from it, and it is what the server is sent.
const make = (tag, properties, ...children) => {
  const made = document.createElement(tag);
  made.append(...children);
  return Object.assign(made, properties);
};

const field = ({ name, span, options, value }, index) => {
  const active = value !== null;
  const control =
    options && active
      ? make("select", { value }, ...options.map((option) => new Option(option || '""', option)))
      : make("input", { value: value ?? "inactive", disabled: !active });
  control.dataset.knob = name;
  control.onchange = () => {
    const state = JSON.parse(props.value);
    state.fields[index].value = control.value;
    state.edited = true;
    props.value = JSON.stringify(state);
    trigger("input");
  };
  return make("label", {}, make("span", {}, name + span), control);
};

const draw = () => {
  const focused = element.contains(document.activeElement) && document.activeElement.dataset.knob;
  const { fields } = JSON.parse(props.value);
  element.firstElementChild.replaceChildren(...fields.map(field));
  [...element.querySelectorAll("[data-knob]")].find((each) => each.dataset.knob === focused)?.focus();
};

watch("value", draw);
draw();
