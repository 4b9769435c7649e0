/**
 * The stimuli of the built-in pages: pictures, clips, sounds and parameter values.
 * @typedef {Record<string, any>} Setting
 *
 * @typedef {object} Stimulus Decoded, and ready for `ResponseBox.present`.
 * @property {() => void} show
 * @property {() => void} hide
 * @property {() => Promise<number>} [waitForOnset]
 * @property {() => boolean} [hasFailed] Whether playback failed after the file was loaded.
 */

import { createAudioContext, fetchMedia, playSounds, waitForFrame, waitUntilPlayable } from "../clients/rtgp.js";
import { createElement, getElement, presentation } from "./page.js";

const indexByItem = new Map(presentation.media.map(({ item, index }) => [item, index]));
/** "image", "audio" or "video"; undefined without media. */
export const mediaKind = presentation.media.at(0)?.media_type.split("/")[0];
const audioContext = mediaKind === "audio" ? createAudioContext() : undefined;

/** @param {Setting[]} settings @param {HTMLElement[]} slots One for each setting. @returns {Promise<Stimulus>} */
export async function loadStimulus(settings, slots) {
  if (!mediaKind) return mountElements(settings.map(createValueList), slots);
  /** @template T @param {(file: Blob) => Promise<T>} decode */
  const loadAll = (decode) => Promise.all(settings.map(({ item }) => fetchItem(item, decode)));
  if (audioContext) {
    const buffers = await loadAll(async (file) => audioContext.decodeAudioData(await file.arrayBuffer()));
    return createSoundStimulus(audioContext, buffers, slots);
  }
  if (mediaKind === "video") return createClipStimulus(await loadAll(decodeClip), slots);
  return mountElements(await loadAll(decodePicture), slots);
}

/** An element that displays an item, or plays it on request. @param {string} item */
export function createPlayer(item) {
  return fetchItem(item, async (file) =>
    mediaKind === "image"
      ? decodePicture(file)
      : createElement(mediaKind === "audio" ? "audio" : "video", { src: URL.createObjectURL(file), controls: true }),
  );
}

/**
 * The sounds play in turn, each while its slot's symbol is lit. Responses count from the onset of the last.
 * @param {AudioContext} context @param {AudioBuffer[]} buffers @param {HTMLElement[]} slots @returns {Stimulus}
 */
export function createSoundStimulus(context, buffers, slots) {
  const speakers = slots.map(() => createElement("div", { className: "speaker", textContent: "♪" }));
  slots.forEach((slot, index) => slot.replaceChildren(speakers[index]));
  /** A symbol that stayed lit would bias the choice towards its sound. @param {number} index */
  function showStart(index) {
    speakers[index].classList.add("active");
    setTimeout(() => speakers[index].classList.remove("active"), 1000 * buffers[index].duration);
    getElement("task").classList.toggle("awaiting-response", index === buffers.length - 1);
  }
  /** @type {ReturnType<typeof playSounds>} */
  let playback;
  return {
    show: () => (playback = playSounds(context, buffers, showStart)),
    waitForOnset: () => playback.waitForOnset(),
    hide() {
      playback.stop();
      speakers.forEach((speaker) => speaker.classList.remove("active"));
      getElement("task").classList.remove("awaiting-response");
    },
  };
}

/** @template T @param {string} item @param {(file: Blob) => Promise<T>} decode */
function fetchItem(item, decode) {
  return fetchMedia(indexByItem.get(item) ?? -1, decode);
}

/** @template {HTMLImageElement | HTMLVideoElement} T @param {T} element @param {Blob} file @param {() => Promise<unknown>} decode */
async function decodeInto(element, file, decode) {
  element.src = URL.createObjectURL(file);
  try {
    await decode();
    return element;
  } catch (error) {
    URL.revokeObjectURL(element.src);
    throw error;
  }
}

/** @param {Blob} file */
function decodePicture(file) {
  const image = createElement("img", { alt: "", draggable: false });
  return decodeInto(image, file, () => image.decode());
}

/** Clips that play together are muted. @param {Blob} file */
function decodeClip(file) {
  const video = createElement("video", { loop: true, playsInline: true, muted: presentation.slot_names.length > 0 });
  return decodeInto(video, file, async () => {
    await waitUntilPlayable(video);
    if (!video.videoWidth) throw new Error("This browser can decode only the clip's audio.");
  });
}

/** @param {HTMLElement[]} elements @param {HTMLElement[]} slots @returns {Stimulus} */
function mountElements(elements, slots) {
  /** @param {boolean} isVisible */
  const setVisible = (isVisible) => elements.forEach((element) => element.classList.toggle("invisible", !isVisible));
  setVisible(false);
  for (const [index, slot] of slots.entries()) {
    URL.revokeObjectURL(slot.firstElementChild?.getAttribute("src") ?? "");
    slot.replaceChildren(elements[index]);
  }
  return { show: () => setVisible(true), hide: () => setVisible(false) };
}

/** The clips appear together once all are playing, and loop. @param {HTMLVideoElement[]} videos @param {HTMLElement[]} slots */
function createClipStimulus(videos, slots) {
  const { show, hide } = mountElements(videos, slots);
  let isRejected = false;
  return {
    show() {},
    async waitForOnset() {
      await Promise.all(videos.map((video) => video.play())).catch(() => (isRejected = true));
      await waitForFrame();
      show();
      return waitForFrame();
    },
    hide() {
      hide();
      videos.forEach((video) => video.pause());
    },
    hasFailed: () => isRejected || videos.some((video) => video.error),
  };
}

/** @param {Setting} setting */
function createValueList(setting) {
  const rows = Object.entries(setting).map(([name, value]) => {
    const text = String(value); // for a number, the shortest text that parses to exactly the stored value
    const valueElement = createElement("dd", { textContent: text });
    if (typeof value === "number") {
      valueElement.className = "number";
      valueElement.style.setProperty("--character-count", `${text.length}`);
    }
    return createElement("div", {}, createElement("dt", { textContent: name }), valueElement);
  });
  return createElement("dl", { className: "values" }, ...rows);
}
