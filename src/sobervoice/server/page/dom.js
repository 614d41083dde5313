// DOM helpers for both pages. Text from users and from the server is inserted as text, never as markup.

const DOUBLE_CLICK_MS = 600;
let lastClick = {};

// A click can change what a button does, so the second click of a double click is ignored.
document.addEventListener("click", ignoreDoubleClick, { capture: true });

function ignoreDoubleClick(event) {
  const button = event.target.closest("button");
  if (!button || (button.form && button.type === "submit")) return; // Enter in a form clicks its submit button.
  if (button === lastClick.button && event.timeStamp - lastClick.timeStamp < DOUBLE_CLICK_MS) {
    event.stopPropagation();
    event.preventDefault();
  } else lastClick = { button, timeStamp: event.timeStamp };
}

export const getElement = (id) => document.getElementById(id);

export const cloneTemplate = (id) => getElement(id).content.firstElementChild.cloneNode(true);

export function setText(id, text) {
  // A screen reader would announce a live region again if it were set to its current text.
  if (getElement(id).textContent !== text) getElement(id).textContent = text;
}

/** Return an event handler that calls `action` and displays any error it throws in the element `errorElementId`. */
export const withErrorDisplay = (errorElementId, action) => async (event) => {
  setText(errorElementId, "");
  try {
    await action(event);
  } catch (error) {
    setText(errorElementId, error.message);
    getElement(errorElementId).scrollIntoView({ block: "nearest" });
  }
};

/** Return the files of a file input and clear it, so that selecting the same file again fires `change`. */
export function takeFiles(input) {
  const files = [...input.files];
  input.value = "";
  return files;
}

/** Run `action` while every control in or with `data-job` is disabled. */
export async function runExclusively(action) {
  const controls = [...document.querySelectorAll(":is(button, input, select):is([data-job], [data-job] *)")];
  const enabledControls = controls.filter((control) => !control.disabled);
  const focusedElement = document.activeElement;
  enabledControls.forEach((control) => (control.disabled = true));
  try {
    await action();
  } finally {
    enabledControls.forEach((control) => (control.disabled = false));
    if (document.activeElement === document.body) focusedElement.focus({ preventScroll: true });
  }
}
