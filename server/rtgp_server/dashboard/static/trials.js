// A session's trials, a page at a time, each of which can be excluded from the fit.

import { fetchJson } from "./api.js";
import {
  createButton,
  createDiv,
  createElement,
  createMutedText,
  createRow,
  createTable,
  showConfirmDialog,
  showList,
} from "./dom.js";
import { formatAnswer, formatStimulus, formatValue, isComparison } from "./format.js";

/**
 * @typedef {object} Trial
 * @property {number} index
 * @property {any} stimulus
 * @property {any} shown
 * @property {string} source
 * @property {number | null} target
 * @property {number | string | null} choice
 * @property {number | null} rating
 * @property {number | null} value
 * @property {number | null} selected
 * @property {number | null} confidence
 * @property {number | null} rt_s
 * @property {string | null} outcome
 * @property {string[]} flags
 * @property {Record<string, unknown>} [metadata] fetched separately from the polls
 * @property {boolean} excluded
 * @property {{reason: string | null}[]} exclusions
 */

/**
 * @param {string} sessionId
 * @param {{task: string}} experiment
 * @param {import("./thumbnails.js").Thumbnails} thumbnails
 * @param {() => Promise<void>} refreshSession fetches the page that `getQuery` selects, and passes it to `showTrials`
 * @param {AbortSignal} signal
 */
export function createTrialList(sessionId, experiment, thumbnails, refreshSession, signal) {
  /** @type {number | null} The index at which the page ends; null follows the newest trials. */
  let before = null;
  let firstIndex = 0;
  /** @type {Trial[]} */
  let currentTrials = [];
  /** @type {Record<number, Record<string, unknown>>} A finished trial's metadata never changes, so it is fetched once. */
  const metadataByIndex = {};
  const body = createElement("tbody");
  const showPageBefore = (/** @type {number | null} */ index) => ((before = index), refreshSession());
  const newest = createButton("Newest", () => showPageBefore(null));
  const older = createButton("Older", () => showPageBefore(firstIndex));
  const indexInput = createElement("input", {
    type: "number",
    min: "0",
    placeholder: "Go to trial",
    ariaLabel: "Go to trial",
  });
  indexInput.onchange = () =>
    showPageBefore(indexInput.value && indexInput.validity.valid ? indexInput.valueAsNumber + 1 : null);

  /** @param {Trial} trial */
  async function toggleExclusion({ index, excluded }) {
    const path = `sessions/${sessionId}/trials/${index}/exclusion`;
    if (excluded) {
      await fetchJson(path, { method: "DELETE" });
    } else {
      const input = createElement("input", {
        required: true,
        maxLength: 200,
        placeholder: "Reason",
        ariaLabel: "Reason",
      });
      const effect = "It leaves the fit, and stays in the log and the exports with your reason.";
      const reason = await showConfirmDialog(`Exclude trial ${index}?`, effect, "Exclude", input);
      if (reason === null) return;
      await fetchJson(path, { method: "PUT", body: { reason } });
    }
    await refreshSession();
  }

  /** Each setting with its picture, if any; the chosen one of a comparison is emphasized. @param {Trial} trial */
  function renderStimulus({ shown, stimulus, choice, target }) {
    /** @type {[string, Record<string, any>][]} */
    const slots = isComparison(experiment) ? Object.entries(shown ?? stimulus) : [["", shown ?? stimulus]];
    const settings = slots.map(([name, setting]) =>
      createDiv(
        name === choice ? "chosen" : "",
        thumbnails.renderPicture(setting.item),
        `${name && `${name}: `}${formatStimulus(setting)}`,
      ),
    );
    return createDiv("settings", ...settings, target !== null && createDiv("muted", `target ${target}`));
  }

  /** @param {Trial} trial */
  function renderTrialRow(trial) {
    const notes = [
      ...(trial.excluded ? [`Excluded: ${trial.exclusions.at(-1)?.reason}`] : []),
      ...(trial.shown ? ["differs from the proposal"] : []),
      ...trial.flags.map((flag) => flag.replace("_", " ")),
    ];
    const metadata = Object.entries(trial.metadata ?? {}).map(([key, value]) => `${key}: ${formatValue(value)}`);
    const cells = [
      `${trial.index}`,
      renderStimulus(trial),
      trial.outcome === "answered"
        ? formatAnswer(experiment.task, trial)
        : createMutedText(trial.outcome ?? "waiting…"),
      trial.rt_s?.toFixed(3),
      trial.source,
      createDiv(
        "notes",
        ...notes.map((text) => createElement("span", { className: "flag" }, text)),
        createMutedText(metadata.join(", ")),
      ),
      trial.outcome && createButton(trial.excluded ? "Include" : "Exclude", () => toggleExclusion(trial), "quiet"),
    ];
    return createRow(cells, trial.excluded ? "excluded" : "");
  }

  return {
    card: createDiv(
      "card list",
      createDiv("heading", createElement("h2", {}, "Trials"), createDiv("buttons", newest, older, indexInput)),
      createTable(["Trial", "Stimulus", "Answer", "RT (s)", "Source", "Notes", ""], body),
    ),
    getQuery: () => (before === null ? "" : `?before=${before}`),
    /** @param {Trial[]} trials oldest first */
    async showTrials(trials) {
      currentTrials = trials;
      const start = trials.find((trial) => trial.outcome && !(trial.index in metadataByIndex))?.index;
      if (start !== undefined) {
        const path = `dashboard/sessions/${sessionId}/trial-metadata?start=${start}`;
        Object.assign(metadataByIndex, await fetchJson(path, { signal }));
        if (currentTrials !== trials) return; // superseded during the request
      }
      firstIndex = trials[0]?.index ?? 0;
      older.hidden = firstIndex === 0;
      newest.hidden = before === null;
      const rows = trials.map((trial) => ({ ...trial, metadata: metadataByIndex[trial.index] }));
      showList(body, rows.toReversed(), renderTrialRow);
    },
  };
}
