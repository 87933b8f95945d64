// What both pages use. Text is only ever set as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Rebuilding on every update would swallow clicks.
export function rebuild(id, data, build) {
  if ($(id).dataset.built === JSON.stringify(data)) return;
  $(id).dataset.built = JSON.stringify(data);
  $(id).replaceChildren(...build());
}
