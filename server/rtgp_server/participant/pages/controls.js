/**
 * The default page's controls: buttons with their keys, a scale and a number field.
 * @import { Answer } from "../clients/rtgp.js"
 * @typedef {{key: string, symbol: string}} Shortcut
 */

import { createElement, presentation } from "./page.js";

const { language, texts } = presentation;
const MAX_ABSOLUTE_VALUE = 1e15; // as in rtgp/design/response_types.py
const DECIMAL_MARK = Intl.NumberFormat(findSupportedLocale(language)).format(0.5).includes(",") ? "," : ".";

export const LEFT = { key: "ArrowLeft", symbol: "←" };
export const DOWN = { key: "ArrowDown", symbol: "↓" };
export const RIGHT = { key: "ArrowRight", symbol: "→" };

/** @param {string} tag An experiment's language tag need not be one that `Intl` accepts. */
function findSupportedLocale(tag) {
  return Intl.NumberFormat.supportedLocalesOf(tag.split("-")[0]).at(0);
}

/**
 * Above 9 answers there are none, since the first digit of 12 would answer 1.
 * @param {number} answerCount @returns {Shortcut[]}
 */
export function listDigitShortcuts(answerCount) {
  const digits = answerCount > 9 ? [] : [..."123456789".slice(0, answerCount)];
  return digits.map((digit) => ({ key: digit, symbol: digit }));
}

/** @param {string} label @param {Shortcut} [shortcut] */
export function createButton(label, shortcut) {
  const button = createElement(
    "button",
    { ariaKeyShortcuts: shortcut?.key ?? null },
    createElement("bdi", { textContent: label }),
  );
  if (shortcut && shortcut.symbol !== label)
    button.append(createElement("kbd", { className: "keys", ariaHidden: "true", textContent: shortcut.symbol }));
  return button;
}

/** Let the arrow keys move the focus among `buttons` while they are displayed. @param {HTMLElement[]} buttons */
export function enableArrowNavigation(buttons) {
  addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || !buttons[0].offsetParent) return;
    const index = buttons.findIndex((button) => button === document.activeElement);
    (index < 0 ? buttons.at(step < 0 ? -1 : 0) : buttons[index + step])?.focus();
  });
}

/**
 * A row of `buttons`. If they are only numbered, `endLabels` name the two ends below it.
 * @param {HTMLElement[]} buttons @param {[string, string]} [endLabels]
 */
export function createScale(buttons, endLabels) {
  const levels = createElement("div", { className: "levels" }, ...buttons);
  levels.style.setProperty("--level-count", `${buttons.length}`);
  const scale = createElement("div", { className: "scale" }, levels);
  if (endLabels && buttons.every((button, index) => button.textContent === `${index + 1}`)) {
    const ends = [`1: ${endLabels[0]}`, `${buttons.length}: ${endLabels[1]}`];
    const anchors = ends.map((textContent) => createElement("bdi", { textContent }));
    scale.append(createElement("div", { className: "anchors small", ariaHidden: "true" }, ...anchors));
    [buttons[0].ariaLabel, buttons[buttons.length - 1].ariaLabel] = ends;
  }
  return scale;
}

/** @param {number} levelCount @returns {{elements: HTMLElement[], answers: Answer[]}} */
export function createConfidenceScale(levelCount) {
  const shortcuts = listDigitShortcuts(levelCount);
  const buttons = Array.from({ length: levelCount }, (_, index) => createButton(`${index + 1}`, shortcuts[index]));
  const skipButton = Object.assign(createButton(texts.skip, { key: "Escape", symbol: "Esc" }), {
    className: "secondary",
  });
  enableArrowNavigation(buttons);
  return {
    elements: [createScale(buttons, [texts.confidence_low, texts.confidence_high]), skipButton],
    answers: [
      ...buttons.map((element, index) => ({ confidence: index + 1, key: shortcuts[index]?.key, element })),
      { key: "Escape", element: skipButton },
    ],
  };
}

/**
 * A text field, because one of type "number" silently drops a decimal mark that the browser's locale lacks.
 * @returns {{element: HTMLElement, answer: Answer, clearField: () => void}}
 */
export function createNumberEntry() {
  const input = createElement("input", { inputMode: "decimal", maxLength: 24 });
  input.setAttribute("autocomplete", "off");
  input.setAttribute("aria-labelledby", "question");
  const problem = createElement("p", { role: "alert" });
  const submitButton = createButton(texts.submit, { key: "Enter", symbol: "↵" });
  // The decimal keypad of iOS has no minus sign.
  const signButton = Object.assign(createButton("±"), { id: "change-sign", className: "secondary", tabIndex: -1 });
  signButton.ariaLabel = texts.change_sign;
  signButton.onclick = () => (input.value = input.value.startsWith("-") ? input.value.slice(1) : `-${input.value}`);
  // The field keeps the focus, so that a phone's keyboard stays open.
  for (const button of [signButton, submitButton]) button.onmousedown = (event) => event.preventDefault();

  /** @param {boolean} isInvalid */
  function showValidity(isInvalid) {
    input.ariaInvalid = `${isInvalid}`;
    problem.textContent = isInvalid ? texts.invalid_number : "";
  }
  input.oninput = () => showValidity(false);

  function readValue() {
    const value = parseNumber(input.value);
    showValidity(Number.isNaN(value));
    return value;
  }

  return {
    element: createElement("div", { className: "number-entry" }, signButton, input, submitButton, problem),
    answer: { value: readValue, key: "Enter", element: submitButton },
    clearField() {
      input.value = "";
      showValidity(false);
      input.focus({ preventScroll: true });
    },
  };
}

/**
 * Parse a number with either decimal mark. NaN if it is invalid, or if its mark could be a thousands separator.
 * @param {string} text
 */
function parseNumber(text) {
  const normalized = text.normalize("NFKC").trim().replace("−", "-");
  const isAmbiguous = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/.test(normalized) && !normalized.includes(DECIMAL_MARK);
  const value = /^[+-]?(\d+[.,]?\d*|[.,]\d+)$/.test(normalized) ? Number(normalized.replace(",", ".")) : NaN;
  return isAmbiguous || Math.abs(value) > MAX_ABSOLUTE_VALUE ? NaN : value;
}
