// The parts of an experiment's page that concern the whole study: its result, its people and its file.

import { downloadFile, fetchJson, isResearcher, pollUntilAborted, sendRequest } from "./api.js";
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
import { formatDateTime, formatRange } from "./format.js";
import { createResultsView } from "./results.js";
import { createEnrolmentButton, createExclusionButton, createNewLinkButton } from "./study-actions.js";
import { createThumbnails } from "./thumbnails.js";

const STUDY_FILES = {
  Report: "report.html",
  "People CSV": "participants.csv",
  "Groups CSV": "groups.csv",
  "Contrasts CSV": "contrasts.csv",
};

/**
 * @param {string} id
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function renderStudyResult(id, name, signal) {
  const results = createResultsView(createThumbnails(id), ["Groups", "Contrasts"]);
  const [statusText, bar] = [createMutedText(""), createElement("progress", { ariaLabel: "The study's fit" })];
  const downloads = Object.entries(STUDY_FILES).map(([label, file]) =>
    createButton(label, () => downloadFile(`experiments/${id}/study/${file}`, `${name} ${file}`)),
  );
  const [buttons, body] = [createDiv("buttons", ...downloads), createDiv("", ...results.nodes)];
  buttons.hidden = body.hidden = bar.hidden = true;

  let shownTime = "";
  pollUntilAborted(signal, async () => {
    const status = await fetchJson(`dashboard/experiments/${id}/study`, { signal });
    const hasResult = status.computed_at !== null && status.problem === null;
    if (hasResult && status.computed_at !== shownTime) {
      await results.showResults(await fetchJson(`dashboard/experiments/${id}/results`, { signal }));
      shownTime = status.computed_at;
    }
    buttons.hidden = body.hidden = !hasResult;
    bar.hidden = !status.is_updating;
    if (status.progress) [bar.value, bar.max] = [status.progress.done_count / status.progress.total_count, 1];
    else bar.removeAttribute("value");
    const progress = status.progress ? `: ${status.progress.done_count} of ${status.progress.total_count} people` : "…";
    if (status.is_updating) statusText.textContent = `${hasResult ? "Out of date. " : ""}Fitting the study${progress}`;
    else if (hasResult) statusText.textContent = `Fitted ${formatDateTime(status.computed_at)}`;
    else statusText.textContent = `None yet (${status.problem})`;
  });
  const title = createDiv("", createElement("h2", {}, "The study's result"), bar, statusText);
  return createDiv("study", createDiv("card heading", title, buttons), body);
}

/**
 * @typedef {object} Person
 * @property {string} participant
 * @property {boolean} is_enrolled
 * @property {string | null} group
 * @property {string[]} conditions
 * @property {string | null} exclusion_reason
 */

/**
 * @param {string} id
 * @param {{groups: string[]}} settings
 * @param {AbortSignal} signal
 */
export function renderPeople(id, settings, signal) {
  const [body, count] = [createElement("tbody"), createMutedText("")];
  const table = createDiv("scroll", createTable(["Name", "Group", "Conditions", "Status", ""], body));
  table.hidden = true;

  async function refreshPeople() {
    const { participants } = await fetchJson(`experiments/${id}/participants`, { signal });
    showList(body, participants, renderPersonRow);
    table.hidden = participants.length === 0;
    count.textContent = `${participants.length} enrolled or imported. A personal link joins visits into one person.`;
  }

  /** @param {Person} person */
  function renderPersonRow({ participant, is_enrolled, group, conditions, exclusion_reason }) {
    const query = new URLSearchParams({ participant });
    const exclusion = createExclusionButton(
      "person",
      `experiments/${id}/participants/exclusion?${query}`,
      refreshPeople,
    );
    exclusion.showState(exclusion_reason !== null);
    exclusion.button.className = "quiet";
    async function deletePerson() {
      const warning = "Their link and every session under this name are erased. This cannot be undone.";
      if ((await showConfirmDialog(`Delete ${participant}'s data?`, warning, "Delete")) === null) return;
      await fetchJson(`experiments/${id}/participants?${query}`, { method: "DELETE" });
      await refreshPeople();
    }
    const actions = [
      createNewLinkButton(id, participant, refreshPeople),
      exclusion.button,
      createButton("Delete…", deletePerson, "quiet danger"),
    ];
    return createRow([
      participant,
      group,
      conditions.join(", "),
      exclusion_reason === null ? (is_enrolled ? "Enrolled" : "Imported") : `Excluded: ${exclusion_reason}`,
      isResearcher() && createDiv("buttons actions", ...actions),
    ]);
  }

  pollUntilAborted(signal, refreshPeople, 5000);
  const title = createDiv("", createElement("h2", {}, "People"), count);
  const heading = createDiv("heading", title, isResearcher() && createEnrolmentButton(id, settings, refreshPeople));
  return createDiv("card list", heading, table);
}

/**
 * The experiment's file, and the changes of its bounds.
 * @param {string} id
 * @param {string} name
 * @param {AbortSignal} signal
 */
export async function renderDefinition(id, name, signal) {
  const path = `experiments/${id}/experiment.toml`;
  const text = await (await sendRequest(path, { signal })).text();
  /** @type {{amendments: {changed_at: string, parameter: string, old: object, new: object}[]}} */
  const { amendments } = await fetchJson(`experiments/${id}/amendments`, { signal });
  const changes = amendments.map(
    (each) =>
      `${formatDateTime(each.changed_at)}: ${each.parameter} was ${formatRange(each.old)}, and became ${formatRange(each.new)}.`,
  );
  return createElement(
    "details",
    { className: "card" },
    createElement(
      "summary",
      {},
      changes.length ? `Experiment file, and changes (${changes.length})` : "Experiment file",
    ),
    ...changes.map((change) => createElement("p", {}, change)),
    createElement("pre", { className: "scroll" }, text),
    createButton("Save file", () => downloadFile(path, `${name}.toml`)),
  );
}
