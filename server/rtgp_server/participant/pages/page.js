/**
 * The flow shared by the built-in pages: consent, instructions, trials with progress and breaks, then the result.
 * @import { Response, Trial } from "../clients/rtgp.js"
 * @typedef {(trial: Trial, saveDraft: (response: Response) => void) => Promise<Response>} TrialRunner
 * @typedef {(estimate: any) => boolean | Promise<boolean>} EstimateRenderer Returns false if there is nothing to show.
 *
 * @typedef {object} Presentation The reply of the route of that name.
 * @property {string} task
 * @property {string} language
 * @property {string} title
 * @property {string | null} consent
 * @property {string} instructions
 * @property {string} question
 * @property {string[]} slot_names
 * @property {"choice" | "rating" | "value" | "selected"} answer_field
 * @property {{choice: number | string, label: string}[]} answers
 * @property {number | null} confidence_levels
 * @property {string | null} answer_parameter
 * @property {Record<string, string>} texts
 * @property {{index: number, item: string, media_type: string}[]} media
 */

import { fetchResource, join, messages, resume, RtgpError } from "../clients/rtgp.js";

const isPreview = new URLSearchParams(location.search).has("rtgp_preview");

/** @type {Presentation} */
export const presentation = await hideSectionsOnError(fetchResource("presentation"));
const { texts } = presentation;
for (const name of /** @type {(keyof typeof messages)[]} */ (Object.keys(messages)))
  messages[name] = texts[name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)];

/** @param {string} id */
export function getElement(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {Node[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @param {TrialRunner} runTrial @param {EstimateRenderer} renderEstimate
 * @param {{pauseAfterPractice?: boolean}} [options]
 */
export function runPage(runTrial, renderEstimate, { pauseAfterPractice = false } = {}) {
  /** @type {Trial | undefined} */
  let previousTrial;

  /** Wait for the participant if a break or the end of the practice precedes `trial`. @param {Trial} trial */
  async function prepareTrial(trial) {
    const endsPractice = pauseAfterPractice && previousTrial?.source === "practice" && trial.source !== "practice";
    if (endsPractice) await showMessage(texts.practice_end, "", [texts.continue]);
    else if (previousTrial && previousTrial.block !== trial.block)
      await showMessage(texts.break, formatProgress(trial.trials_done, trial.max_trials), [texts.continue]);
    previousTrial = trial;
    if (getElement("task").hidden) showSection("task");
    showProgress(trial);
  }

  return hideSectionsOnError(
    isPreview ? runPreview(prepareTrial, runTrial) : runSession(prepareTrial, runTrial, renderEstimate),
  );
}

/** Leave only the client's notice, which explains the error. @template T @param {Promise<T>} operation */
async function hideSectionsOnError(operation) {
  try {
    return await operation;
  } catch (error) {
    if (error instanceof RtgpError) showSection(null);
    throw error;
  }
}

/**
 * @param {(trial: Trial) => Promise<void>} prepareTrial @param {TrialRunner} runTrial
 * @param {EstimateRenderer} renderEstimate
 */
async function runSession(prepareTrial, runTrial, renderEstimate) {
  let session = await resume();
  if (!session || !(await session.peek()).done) {
    const metadata = session ? {} : await requestConsent();
    if (!metadata) return;
    await waitForStart(session ? texts.continue : texts.start);
    session ??= await join({ metadata }); // after Start, so that a visitor who only reads the page creates no session
    // `next` marks a trial as seen, so it follows the break.
    for (let trial = await session.peek(); !trial.done; trial = await session.peek()) {
      await prepareTrial(trial);
      await session.next();
      session.respond(await runTrial(trial, session.saveDraft.bind(session)));
    }
    getElement("progress").setAttribute("value", "1");
    getElement("count").textContent = texts.finishing;
  }
  const { completion_url, show_estimate } = await session.finish();
  if (completion_url) return;
  showResult(show_estimate && (await renderEstimate(await session.estimate())));
  await waitForClick("restart");
  await session.forget();
  location.reload();
}

/** Show sample trials without a session. @param {(trial: Trial) => Promise<void>} prepareTrial @param {TrialRunner} runTrial */
async function runPreview(prepareTrial, runTrial) {
  document.body.append(createElement("p", { id: "preview", lang: "en", textContent: "Preview: nothing is saved" }));
  const trials = await fetchResource("preview");
  if (!(await requestConsent())) return;
  await waitForStart(texts.start);
  for (const trial of trials) {
    await prepareTrial(trial);
    await runTrial(trial, () => {});
  }
  showResult(false);
  await waitForClick("restart");
  location.reload();
}

/** @returns {Promise<Record<string, string> | null>} The session's metadata, or null if the visitor declines. */
async function requestConsent() {
  if (!presentation.consent) return {};
  const buttonIndex = await showMessage(presentation.title, presentation.consent, [texts.agree, texts.decline]);
  if (buttonIndex === 0) return { consented_at: new Date().toISOString() };
  showMessage(texts.end_title, texts.declined, []);
  return null;
}

/** @param {string} label */
async function waitForStart(label) {
  showSection("intro");
  const startButton = Object.assign(getElement("start"), { textContent: label });
  startButton.removeAttribute("disabled"); // disabled until it has a click listener
  startButton.focus({ preventScroll: true });
  await waitForClick("start");
}

/**
 * Display a text in place of all sections. A single button gets the focus; consent is never given by a stray Enter.
 * @param {string} title @param {string} text @param {string[]} labels
 * @returns {Promise<number>} The index of the pressed button.
 */
function showMessage(title, text, labels) {
  return new Promise((resolve) => {
    const buttons = labels.map((textContent, index) =>
      createElement("button", { textContent, className: index ? "secondary" : "", onclick: () => resolve(index) }),
    );
    const section = createElement(
      "section",
      { id: "message" },
      createElement("h1", { textContent: title, tabIndex: -1 }),
      createElement("p", { className: "text", textContent: text }),
      createElement("div", { className: "buttons" }, ...buttons),
    );
    document.getElementById("message")?.remove();
    document.querySelector("main")?.append(section);
    showSection("message");
    if (buttons.length === 1) buttons[0].focus();
  });
}

/** @param {boolean} hasEstimate Selects between the elements of class `with-estimate` and `without-estimate`. */
function showResult(hasEstimate) {
  for (const element of document.querySelectorAll(hasEstimate ? ".without-estimate" : ".with-estimate"))
    element.remove();
  // A link that identifies a participant is theirs alone; the plain link serves one person after another.
  const query = new URLSearchParams(location.search);
  const isPersonal = query.get("rtgp_token")?.startsWith("person");
  getElement("restart").hidden = isPersonal || query.has("PROLIFIC_PID") || query.has("participant");
  showSection("result");
}

/** @param {string} id */
function waitForClick(id) {
  return new Promise((resolve) => getElement(id).addEventListener("click", resolve, { once: true }));
}

/** @param {string | null} id The only section to display; null hides all. */
function showSection(id) {
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== id;
  if (id) getElement(id).querySelector("h1")?.focus();
  scrollTo(0, 0);
}

/** @param {Trial} trial */
function showProgress({ source, trials_done, max_trials }) {
  getElement("progress").setAttribute("value", `${trials_done / max_trials}`);
  getElement("count").textContent =
    source === "practice" ? texts.practice : formatProgress(trials_done + 1, max_trials);
}

/** @param {number} number @param {number} total */
function formatProgress(number, total) {
  return texts.progress.replace("{number}", `${number}`).replace("{total}", `${total}`);
}
