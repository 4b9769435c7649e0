// One experiment: the study's result, its link, and every session with its progress, estimate and flags.

import { downloadFile, fetchJson, isResearcher, pollUntilAborted } from "./api.js";
import {
  createButton,
  createDiv,
  createElement,
  createFactList,
  createHeading,
  createMutedText,
  createRow,
  createTable,
  showConfirmDialog,
  showList,
} from "./dom.js";
import { formatDateTime, formatGoal, formatRange, formatStopRule, formatTask, getStatus } from "./format.js";
import { createDefinitionButtons, formatJoinUrl } from "./study-actions.js";
import { renderDefinition, renderPeople, renderStudyResult } from "./study.js";

/**
 * @typedef {object} SessionRow
 * @property {string} id
 * @property {string} participant
 * @property {number | null} visit
 * @property {string | null} group
 * @property {string | null} condition
 * @property {string | null} exclusion_reason
 * @property {{text: string, summary: string} | null} estimate
 * @property {boolean} is_estimate_pending
 * @property {number | null} max_trials
 * @property {number} counted_trials
 * @property {string | null} end_reason
 * @property {string} updated_at
 * @property {import("./format.js").Flag[] | null} flags null until the server has computed them
 */

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
export async function renderExperimentPage(id, signal) {
  const stored = await fetchJson(`experiments/${id}`, { signal });
  const { name, model, parameters, stop } = stored.experiment;
  /** @type {(label: string, file: string) => HTMLElement} */
  const createDownloadButton = (label, file) =>
    createButton(label, () => downloadFile(`experiments/${id}/${file}`, `${name} ${file}`));
  const facts = createFactList([
    ["Task", formatTask(stored.experiment)],
    ["Goal", formatGoal(stored.experiment)],
    ["Stops at", formatStopRule(stop)],
    ["Model", model],
    ["Id", id],
    ["Join token", stored.join_token],
  ]);
  const ranges = createFactList(Object.entries(parameters).map(([key, parameter]) => [key, formatRange(parameter)]));
  async function deleteExperiment() {
    if ((await showConfirmDialog(`Delete ${name}?`, "Its link will stop working.", "Delete")) === null) return;
    await fetchJson(`experiments/${id}`, { method: "DELETE" });
    location.hash = "#/";
  }
  return [
    createHeading(
      name,
      ["Experiments", "#/"],
      createDownloadButton("Trials CSV", "trials.csv"),
      createDownloadButton("Estimates CSV", "estimates.csv"),
    ),
    renderStudyResult(id, name, signal),
    createDiv("card", renderJoinControls(stored), facts),
    renderSessionList(id, stop.max_trials, signal),
    renderPeople(id, stored.experiment.participants, signal),
    await renderDefinition(id, name, signal),
    createDiv(
      "card heading",
      createDiv("", createElement("h2", {}, "Parameters"), ranges),
      isResearcher() &&
        createDiv(
          "buttons",
          createDefinitionButtons(stored),
          createButton("Delete experiment…", deleteExperiment, "danger"),
        ),
    ),
  ];
}

/** @param {{id: string, join_token: string, closed: boolean, experiment: any}} stored */
function renderJoinControls({ id, join_token, closed, experiment }) {
  const joinUrl = formatJoinUrl(id, join_token);
  const link = createElement("input", { value: joinUrl, readOnly: true });
  const title = createElement("span");
  const copy = createButton("Copy link", async () => {
    link.select();
    // Browsers offer the clipboard only over HTTPS and on localhost.
    if (navigator.clipboard) await navigator.clipboard.writeText(joinUrl);
    else document.execCommand("copy");
    copy.textContent = "Copied";
    setTimeout(() => (copy.textContent = "Copy link"), 2000);
  });
  const toggle = createButton("Open or close", async () => {
    ({ closed } = await fetchJson(`experiments/${id}`, { method: "PATCH", body: { closed: !closed } }));
    showState();
  });
  function showState() {
    title.textContent = closed ? "Closed to new participants; running sessions carry on" : "Participant link";
    toggle.textContent = closed ? "Reopen" : "Close to new participants";
    link.classList.toggle("closed", closed);
  }
  showState();
  // Only the built-in pages can run without a session.
  const hasPreview = experiment.participants.page_url?.startsWith("/") ?? true;
  const preview = hasPreview && createButton("Preview", () => open(`${joinUrl}&rtgp_preview=1`, "_blank", "noopener"));
  return createDiv("buttons joining", createElement("label", {}, title, link), copy, preview, isResearcher() && toggle);
}

/**
 * @param {string} id
 * @param {number} maxTrials
 * @param {AbortSignal} signal
 */
function renderSessionList(id, maxTrials, signal) {
  /** @type {(SessionRow & {status: string})[]} */
  let sessions = [];
  const [body, counts] = [createElement("tbody"), createMutedText("")];
  const empty = createElement("p", { className: "empty", hidden: true });
  const search = createElement("input", { type: "search", placeholder: "Find a participant", oninput: showRows });
  const flaggedOnly = createElement("input", { type: "checkbox", onchange: showRows });
  search.ariaLabel = search.placeholder;

  function showRows() {
    const matchingSessions = sessions
      .filter((session) => session.participant.toLowerCase().includes(search.value.trim().toLowerCase()))
      .filter((session) => !flaggedOnly.checked || session.flags?.length);
    showList(body, matchingSessions, (session) => renderSessionRow(session, maxTrials));
    empty.hidden = matchingSessions.length > 0;
    empty.textContent = sessions.length ? "No session matches." : "Nobody has joined yet.";
  }

  pollUntilAborted(signal, async () => {
    /** @type {SessionRow[]} */
    const rows = await fetchJson(`dashboard/experiments/${id}/sessions`, { signal });
    sessions = rows.map((session) => ({ ...session, status: getStatus(session) }));
    const running = sessions.filter((session) => session.status === "Running").length;
    const ended = sessions.filter((session) => session.end_reason).length;
    const flagged = sessions.filter((session) => session.flags?.length).length;
    counts.textContent = `${sessions.length} in all, ${running} running, ${ended} finished, ${flagged} flagged`;
    const pendingCount = sessions.filter((session) => session.is_estimate_pending).length;
    if (pendingCount) counts.textContent += `; ${ended - pendingCount} of ${ended} estimates ready`;
    showRows();
    return sessions.some((session) => session.flags === null);
  });

  const filters = createDiv("buttons", createElement("label", {}, flaggedOnly, " Flagged only"), search);
  return createDiv(
    "card list sessions",
    createDiv("heading", createDiv("", createElement("h2", {}, "Sessions"), counts), filters),
    createTable(["Participant", "Trials", "Status", "Estimate", "Flags", "Last activity"], body),
    empty,
  );
}

/**
 * @param {SessionRow & {status: string}} session
 * @param {number} maxTrials
 */
function renderSessionRow(session, maxTrials) {
  const flags = session.flags?.map((flag) =>
    createElement("span", { className: "flag", title: flag.detail }, flag.label),
  );
  maxTrials = session.max_trials ?? maxTrials;
  const labels = [session.visit && `visit ${session.visit}`, session.group, session.condition].filter(Boolean);
  const { estimate, exclusion_reason: reason } = session;
  const bar = createElement("progress", { max: maxTrials, value: session.counted_trials });
  return createRow([
    createDiv(
      "",
      createElement("a", { href: `#/sessions/${session.id}` }, session.participant),
      labels.length > 0 && createDiv("muted", labels.join(", ")),
    ),
    createDiv("progress", bar, `${session.counted_trials} of ${maxTrials}`),
    reason === null
      ? createElement("span", { className: session.status === "Running" ? "running" : "" }, session.status)
      : createMutedText(`Excluded: ${reason}`),
    estimate
      ? createElement("span", { title: estimate.summary }, estimate.text)
      : session.is_estimate_pending && createMutedText("fitting…"),
    flags ? createDiv("", ...flags) : createMutedText("checking…"),
    createMutedText(formatDateTime(session.updated_at)),
  ]);
}
