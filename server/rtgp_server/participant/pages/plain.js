/**
 * The default page, for an experiment without a `page_url`. It presents the pool's pictures, sounds or clips. Without
 * any, it displays each stimulus's parameter values, for a person to judge or to set on an apparatus.
 * @import { Answer, Response, Trial } from "../clients/rtgp.js"
 */

import { ResponseBox } from "../clients/rtgp.js";
import {
  createButton,
  createConfidenceScale,
  createNumberEntry,
  createScale,
  DOWN,
  enableArrowNavigation,
  LEFT,
  listDigitShortcuts,
  RIGHT,
} from "./controls.js";
import { createElement, getElement, presentation, runPage } from "./page.js";
import { createPlayer, loadStimulus, mediaKind } from "./stimuli.js";

const CONFIDENCE_GAP_S = 0.3; // so that the second press of a double click does not give a confidence

const { task, slot_names, answer_field, answers, answer_parameter, confidence_levels, texts } = presentation;
const isComparison = slot_names.length > 0;
const hasTie = isComparison && answers.length > slot_names.length;
// An operator's entry of the participant's answer does not give the participant's response time.
const isTimed = task !== "forced_choice" || answer_parameter !== null;

const shortcuts = listShortcuts();
const slots = (isComparison ? slot_names : [""]).map(() =>
  createElement("div", { className: mediaKind ? "frame" : "card" }),
);
const buttons = answers.map(({ label }, index) => createButton(label, shortcuts[index]));
const numberEntry = answer_field === "value" ? createNumberEntry() : undefined;
const confidenceScale = confidence_levels ? createConfidenceScale(confidence_levels) : undefined;
const box = new ResponseBox(numberEntry ? [numberEntry.answer] : listAnswers());

function listShortcuts() {
  if (hasTie) return [LEFT, DOWN, RIGHT];
  return answers.length === 2 && task !== "rating" ? [LEFT, RIGHT] : listDigitShortcuts(answers.length);
}

/** @returns {Answer[]} The buttons, and the pictures, clips or sounds of a comparison. */
function listAnswers() {
  return [
    ...answers.map(({ choice }, index) => ({
      [answer_field]: answer_field === "selected" ? index : choice,
      key: shortcuts[index]?.key,
      element: buttons[index],
    })),
    ...(mediaKind ? slot_names.map((choice, index) => ({ choice, element: slots[index] })) : []),
  ];
}

function renderTexts() {
  const { title, instructions, question, language } = presentation;
  const symbols = shortcuts.map(({ symbol }) => symbol).join(" ") || (numberEntry ? "0–9 ↵" : "← → ↵");
  document.title = title;
  document.documentElement.lang = language;
  document.body.dir = "auto";
  for (const [id, text] of Object.entries({
    title,
    instructions,
    question,
    "confidence-question": texts.confidence_question,
    keys: texts.keys.replace("{keys}", `\u2066${symbols}\u2069`), // left to right
    sound: texts.sound,
    "end-title": texts.end_title,
    end: texts.end,
    restart: texts.restart,
  }))
    getElement(id).textContent = text;
  getElement("sound").hidden = mediaKind !== "audio";
}

function renderControls() {
  getElement("confidence").append(...(confidenceScale?.elements ?? []));
  if (buttons.length > 2 && !hasTie) enableArrowNavigation(buttons);
  if (slots.length > 2) return renderOptionGrid();
  getElement("cards").append(...slots);
  const panel = getElement("answers");
  if (numberEntry) panel.append(numberEntry.element);
  else if (task === "rating") panel.append(createScale(buttons, [texts.rating_low, texts.rating_high]));
  else if (buttons.length > 2 && !isTimed) panel.append(createScale(buttons));
  else panel.append(...buttons);
  panel.classList.toggle("with-tie", hasTie);
  if (hasTie) buttons[1].className = "secondary";
}

/** Each option has its button below it, in up to 2 rows on a wide screen and up to 3 on a narrow one. */
function renderOptionGrid() {
  const grid = getElement("cards");
  grid.classList.add("options");
  grid.append(...slots.map((slot, index) => createElement("div", { className: "option" }, slot, buttons[index])));
  for (const [index, slot] of slots.entries())
    buttons[index].setAttribute("aria-describedby", (slot.id = `slot-${index}`));
  const columnCounts = { wide: Math.ceil(slots.length / (slots.length > 5 ? 2 : 1)), narrow: slots.length > 6 ? 3 : 2 };
  for (const [shape, columnCount] of Object.entries(columnCounts)) {
    grid.style.setProperty(`--${shape}-column-count`, `${columnCount}`);
    grid.style.setProperty(`--${shape}-row-count`, `${Math.ceil(slots.length / columnCount)}`);
  }
}

/** @param {Trial} trial */
function listSettings({ stimulus, target }) {
  if (isComparison) return slot_names.map((name) => stimulus[name]);
  return [target === undefined || mediaKind ? stimulus : { ...stimulus, [texts.target]: target + 1 }];
}

/** The answers, rotated so that the item's category is at the trial's `target`. @param {Trial} trial */
function arrangeAnswers({ stimulus, target }) {
  if (target === undefined || answer_parameter === null) return answers;
  const offset = answers.findIndex(({ choice }) => choice === stimulus[answer_parameter]) - target;
  return answers.map((_, index) => answers[(index + offset + answers.length) % answers.length]);
}

/** @param {Trial} trial @returns {Promise<Response>} */
async function collectAnswer(trial) {
  const { hasFailed, ...stimulus } = await loadStimulus(listSettings(trial), slots);
  const arrangedAnswers = arrangeAnswers(trial);
  const response = await box.present(isTimed ? trial : {}, {
    ...stimulus,
    show() {
      for (const [index, { label }] of arrangedAnswers.entries()) buttons[index].children[0].textContent = label;
      numberEntry?.clearField();
      stimulus.show();
    },
  });
  numberEntry?.clearField();
  if (hasFailed?.()) return { outcome: "skipped", metadata: { media_error: true } };
  if (!isTimed) return { ...response, rt_ms: undefined };
  if (answer_parameter === null || response.outcome !== "answered") return response;
  const answer = response.selected === undefined ? response.choice : arrangedAnswers[response.selected].choice;
  const metadata = { ...response.metadata, answer };
  return { ...response, choice: answer === trial.stimulus[answer_parameter], metadata };
}

/** @param {string} id The step to display. Its heading gets the focus, so that a screen reader reads it. */
function showStep(id) {
  for (const step of document.querySelectorAll(".step")) step.toggleAttribute("hidden", step.id !== id);
  getElement(id).querySelector("h1")?.focus({ preventScroll: true });
}

/** @param {Trial} trial @param {(response: Response) => void} saveDraft */
async function runTrial(trial, saveDraft) {
  const response = await collectAnswer(trial);
  if (!confidenceScale || response.outcome !== "answered") return response;
  saveDraft(response);
  const steps = { show: () => showStep("confidence-step"), hide: () => showStep("answer-step") };
  const { confidence } = await box.present({}, { ...steps, answers: confidenceScale.answers, gap_s: CONFIDENCE_GAP_S });
  return { ...response, confidence };
}

/** With media, the summary would name files. @param {{summary: string, ranking: {item: string}[]}} estimate */
async function renderEstimate({ summary, ranking }) {
  if (mediaKind && !((isComparison || task === "rating") && ranking.length)) return false;
  getElement("summary").textContent = mediaKind ? texts.favourite : summary;
  if (mediaKind) getElement("best").append(await createPlayer(ranking[0].item));
  return true;
}

renderTexts();
renderControls();
await runPage(runTrial, renderEstimate, { pauseAfterPractice: true });
