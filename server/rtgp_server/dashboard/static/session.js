// One session, live: its estimate, figures, flags and trials.

import { downloadFile, fetchJson, isResearcher, pollUntilAborted } from "./api.js";
import {
  createButton,
  createDiv,
  createElement,
  createFactList,
  createHeading,
  showConfirmDialog,
  showList,
} from "./dom.js";
import { createResultsView } from "./results.js";
import { createExclusionButton, createExtensionButton } from "./study-actions.js";
import { createThresholdControl } from "./threshold-control.js";
import { createThumbnails } from "./thumbnails.js";
import { createTrialList } from "./trials.js";
import { formatDateTime, formatValue, getStatus } from "./format.js";

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
export async function renderSessionPage(id, signal) {
  let session = await fetchJson(`sessions/${id}`, { signal });
  const { participant, experiment_id: experimentId } = session;
  const { experiment } = await fetchJson(`experiments/${experimentId}`, { signal });
  const [status, flags] = [createElement("span"), createDiv("")];
  const thumbnails = createThumbnails(experimentId);
  await thumbnails.loadEntries();
  const results = createResultsView(thumbnails);
  const thresholdControl = createThresholdControl(experiment);
  const trials = createTrialList(id, experiment, thumbnails, refreshSession, signal);
  const stop = createButton("Stop session", async () => {
    if ((await showConfirmDialog(`Stop ${participant}'s session?`, "Its trials are kept.", "Stop")) === null) return;
    await fetchJson(`sessions/${id}/stop`, { method: "POST" });
    await refreshSession();
  });

  const getMaxTrials = () => session.max_trials ?? experiment.stop.max_trials;
  const personPath = `experiments/${experimentId}/participants/exclusion?${new URLSearchParams({ participant })}`;
  const exclusions = [
    createExclusionButton("session", `sessions/${id}/exclusion`, refreshSession),
    ...(session.person_id ? [createExclusionButton("participant", personPath, refreshSession)] : []),
  ];

  async function refreshSession() {
    const query = trials.getQuery();
    const page = await fetchJson(`dashboard/sessions/${id}${query}`, { signal });
    if (query !== trials.getQuery()) return;
    session = page.session;
    status.textContent = `${getStatus(session)}, ${session.counted_trials} of ${getMaxTrials()} trials`;
    if (session.exclusion_reason) page.flags.unshift({ label: "Excluded", detail: session.exclusion_reason });
    for (const exclusion of exclusions) exclusion.showState(session.exclusion_reason !== null);
    status.className = getStatus(session) === "Running" ? "running" : "muted";
    stop.hidden = session.end_reason !== null;
    showList(flags, page.flags, (/** @type {import("./format.js").Flag} */ flag) =>
      createElement("p", { className: "concern" }, createElement("strong", {}, `${flag.label}. `), flag.detail),
    );
    await trials.showTrials(page.trials);
  }

  // Figures take seconds, so they are polled separately, and rendered only when the trials or the query have changed.
  let renderedVersion = "";
  async function refreshResults() {
    const query = thresholdControl.getQuery();
    const version = `${session.finished_trials} ${session.revision} ${query}`;
    if (version !== renderedVersion)
      await results.showResults(await fetchJson(`dashboard/sessions/${id}/results${query}`, { signal }));
    renderedVersion = version;
    thresholdControl.markRendered(query);
  }

  const downloadReport = () =>
    downloadFile(`dashboard/sessions/${id}/report.html${thresholdControl.getQuery()}`, `${participant} report.html`);

  async function deleteParticipant() {
    const warning = "All of this participant's sessions in this experiment are erased. This cannot be undone.";
    if ((await showConfirmDialog(`Delete ${participant}'s data?`, warning, "Delete")) === null) return;
    await fetchJson(`experiments/${experimentId}/participants?${new URLSearchParams({ participant })}`, {
      method: "DELETE",
    });
    location.hash = `#/experiments/${experimentId}`;
  }

  pollUntilAborted(signal, refreshSession, 1000);
  pollUntilAborted(signal, refreshResults, 500);
  const details = createFactList([
    ["Started", formatDateTime(session.created_at)],
    ["Id", id],
    .../** @type {[string, string][]} */ ([
      ["Visit", session.visit?.toString()],
      ["Group", session.group],
      ["Condition", session.condition],
    ]).filter(([, value]) => value),
    ...Object.entries(session.metadata).map(
      ([key, value]) => /** @type {[string, string]} */ ([key, formatValue(value)]),
    ),
  ]);
  return [
    createHeading(
      participant,
      [experiment.name, `#/experiments/${experimentId}`],
      status,
      createButton("Report", downloadReport),
      createButton("Trials CSV", () => downloadFile(`sessions/${id}/trials.csv`, `${participant} trials.csv`)),
    ),
    flags,
    thresholdControl.form,
    ...results.nodes,
    trials.card,
    createDiv(
      "card heading",
      details,
      createDiv(
        "buttons",
        stop,
        createExtensionButton(experimentId, id, getMaxTrials, refreshSession),
        ...(isResearcher() ? exclusions.map(({ button }) => button) : []),
        isResearcher() && createButton("Delete participant…", deleteParticipant, "danger"),
      ),
    ),
  ];
}
