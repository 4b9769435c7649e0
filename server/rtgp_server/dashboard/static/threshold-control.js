// The control that selects the probability or level at which a session's threshold is displayed.

import { createElement, createMutedText } from "./dom.js";
import { getThresholdSetting } from "./format.js";

/** @param {Record<string, any>} experiment */
export function createThresholdControl(experiment) {
  const setting = getThresholdSetting(experiment);
  const { label, low, high, initial } = describeThreshold(experiment);
  const input = createElement("input", { type: "number", step: "any", required: true, value: `${initial}` });
  const status = Object.assign(createMutedText(""), { role: "status" });
  const form = createElement(
    "form",
    { className: "card buttons threshold-control", hidden: !setting },
    createElement("label", {}, `Threshold at ${label}`, input),
    createElement("button", {}, "Show"),
    status,
  );
  let query = "";

  input.oninput = () => {
    const isInRange = low < input.valueAsNumber && input.valueAsNumber < high;
    input.setCustomValidity(isInRange ? "" : `Enter a number above ${Number(low.toPrecision(3))} and below ${high}.`);
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    query = `?${new URLSearchParams({ [`${setting}`]: `${input.valueAsNumber}` })}`;
    status.textContent = "Drawing…";
  };

  return {
    form,
    getQuery: () => query,
    /** @param {string} renderedQuery */
    markRendered(renderedQuery) {
      if (query && renderedQuery === query) status.textContent = "The session's own goal is unchanged.";
    },
  };
}

/** The name, the exclusive bounds and the experiment's value of the threshold. @param {Record<string, any>} experiment */
function describeThreshold({ task, goal, chance, alternatives, rating_levels }) {
  if (task === "rating") return { label: "mean rating", low: 1, high: rating_levels, initial: goal.level };
  if (task === "continuous") return { label: "mean response", low: -1e15, high: 1e15, initial: goal.level };
  const low = task === "forced_choice" ? (alternatives ? 1 / alternatives : (chance ?? 0.5)) : 0;
  return { label: "probability", low, high: 1, initial: goal.probability ?? Number(((1 + low) / 2).toPrecision(4)) };
}
