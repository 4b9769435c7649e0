// The page that creates an experiment from its file, with each error beside the line that caused it.

import { fetchJson, HttpError } from "./api.js";
import {
  createButton,
  createDiv,
  createElement,
  createHeading,
  createMutedText,
  getErrorMessage,
  showConfirmDialog,
} from "./dom.js";
import { DEFAULT_EXAMPLE, EXAMPLES } from "./examples.js";

const MAX_MEDIA_TOTAL_BYTES = 200_000_000; // as in api/limits.py

/** The editor's text, which survives the expiry of a sign-in. */
let draft = DEFAULT_EXAMPLE;

export function renderNewExperimentPage() {
  const text = createElement("textarea", {
    value: draft,
    wrap: "off",
    spellcheck: false,
    ariaLabel: "Experiment file",
  });
  const lineNumbers = createElement("pre", { className: "muted", ariaHidden: "true" });
  const notes = createElement("div", { role: "alert" });
  const fileInput = createElement("input", { type: "file", accept: ".toml,.json", hidden: true });

  const mediaInput = createElement("input", { type: "file", multiple: true, ariaLabel: "The pool's files" });
  const skipMedia = createElement("input", { type: "checkbox" });
  const uploadStatus = createMutedText("");
  skipMedia.onchange = () => (mediaInput.disabled = skipMedia.checked);

  text.oninput = handleTextChange;
  function handleTextChange() {
    draft = text.value;
    text.rows = Math.max(16, text.value.split("\n").length + 1);
    lineNumbers.textContent = Array.from({ length: text.rows }, (_, line) => line + 1).join("\n");
  }

  /** @param {{message: string, line: number | null}[]} problems in order of their lines */
  function showProblems(problems) {
    notes.replaceChildren();
    const lineHeight = parseFloat(getComputedStyle(text).lineHeight);
    for (const { message, line } of problems) {
      const note = createElement("p", { className: "problem" }, line ? `Line ${line}: ${message}` : message);
      notes.append(note);
      const offset = notes.offsetTop + ((line ?? 1) - 1) * lineHeight - note.offsetTop;
      note.style.setProperty("--drop", `${Math.max(0, offset)}px`);
    }
    notes.firstElementChild?.scrollIntoView({ block: "nearest" });
  }

  /** @param {string} content */
  function replaceText(content) {
    text.value = content;
    showProblems([]);
    handleTextChange();
  }

  const exampleSelect = createElement(
    "select",
    { ariaLabel: "Example" },
    createElement("option", { value: "", hidden: true }, "Start from an example…"),
    ...Object.keys(EXAMPLES).map((name) => createElement("option", {}, name)),
  );
  exampleSelect.onchange = async () => {
    const isEdited = text.value.trim() && !Object.values(EXAMPLES).includes(text.value);
    if (isEdited && (await showConfirmDialog("Replace the text?", "Your edits will be lost.", "Replace")) === null)
      exampleSelect.value = "";
    else replaceText(EXAMPLES[exampleSelect.value]);
  };

  fileInput.onchange = async () => {
    const [file] = fileInput.files ?? [];
    fileInput.value = ""; // so that the same file can be chosen again after it is corrected
    if (!file) return;
    try {
      replaceText(new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer()));
    } catch {
      showProblems([{ message: `${file.name} is not UTF-8 text; save it again as UTF-8.`, line: null }]);
    }
  };

  async function createExperiment() {
    try {
      const files = [...(mediaInput.files ?? [])];
      if (files.length) uploadStatus.textContent = "Uploading…";
      const body = { text: text.value, media: skipMedia.checked ? null : await encodeFiles(files) };
      const { id } = await fetchJson("dashboard/experiments", { method: "POST", body });
      draft = DEFAULT_EXAMPLE;
      location.hash = `#/experiments/${id}`;
    } catch (error) {
      uploadStatus.textContent = "";
      showProblems((error instanceof HttpError && error.problems) || [{ message: getErrorMessage(error), line: null }]);
    }
  }

  handleTextChange();
  const buttons = [
    exampleSelect,
    fileInput,
    createButton("Open a file…", () => fileInput.click()),
    createButton("Create", createExperiment, "primary"),
  ];
  return [
    createHeading("New experiment", ["Experiments", "#/"], ...buttons),
    createElement(
      "p",
      { className: "muted" },
      "Open a TOML or JSON file, or edit this one. Once it is created, only its bounds can be widened.",
    ),
    createDiv("card editor", lineNumbers, text, notes),
    createDiv(
      "card",
      createElement("h2", {}, "Pictures, sounds or clips"),
      createElement(
        "p",
        { className: "muted" },
        'Choose the files that the pool lists. With pool = "NAME", they are the pool.',
      ),
      createDiv(
        "buttons",
        mediaInput,
        createElement("label", {}, skipMedia, " My own program presents them"),
        uploadStatus,
      ),
    ),
  ];
}

/** @param {File[]} files @returns {Promise<Record<string, string>>} each file's content in base64, by name */
async function encodeFiles(files) {
  const byteCount = files.reduce((total, file) => total + file.size, 0);
  if (byteCount > MAX_MEDIA_TOTAL_BYTES)
    throw new Error(`The files have ${byteCount} bytes; the limit is ${MAX_MEDIA_TOTAL_BYTES}.`);
  const encodeFile = (/** @type {File} */ file) =>
    new Promise((resolve, reject) => {
      const reader = new FileReader();
      // An experiment file's text is in NFC, and macOS decomposes the accents in file names.
      reader.onload = () => resolve([file.name.normalize(), String(reader.result).split(",")[1] ?? ""]);
      reader.onerror = () => reject(new Error(`${file.name} cannot be read; choose it again.`));
      reader.readAsDataURL(file);
    });
  return Object.fromEntries(await Promise.all(files.map(encodeFile)));
}
